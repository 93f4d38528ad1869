/* A stand-in for libcuda.so.1, in host memory, for machines with no GPU. It is no evidence about
   a GPU: it lets the real cuda-bindings carry our calls, and is strict about their order.
   Work waits on the stream until it is synchronised, so a missing wait gives stale answers. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, INVALID_DEVICE = 101, INVALID_CONTEXT = 201, NOT_WHILE_CAPTURING = 900, SPOILT = 901 };
typedef struct { void *to, *from; size_t size; void (*function)(void *); } Work;
typedef struct { int count, capturing; Work work[64]; } Queue;

long live, allocations, replays; /* Read by the tests. */
static __thread void *current;
#define NEED_CONTEXT if (!current) return INVALID_CONTEXT

static int make(void **handle, size_t size) {
  NEED_CONTEXT;
  *handle = calloc(1, size);
  live++, allocations++;
  return OK;
}
static int drop(void *handle) { NEED_CONTEXT; free(handle); live--; return OK; }
static int push(Queue *stream, Work work) {
  NEED_CONTEXT;
  stream->work[stream->count++] = work;
  return OK;
}

int cuInit(unsigned flags) { return OK; }
int cuDriverGetVersion(int *version) { *version = 12060; return OK; }
int cuDeviceGet(int *device, int index) { *device = index; return index ? INVALID_DEVICE : OK; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Stand-in GPU"); return OK; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
  *value = attribute == 75 ? 7 : attribute == 76 ? 2 : -1;
  return OK;
}
int cuThreadExchangeStreamCaptureMode(int *mode) { *mode = 0; return OK; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &live; live++; return OK; }
int cuDevicePrimaryCtxRelease(int device) { live--; return OK; }
int cuCtxSetCurrent(void *context) { current = context; return OK; }
int cuMemAlloc(void **memory, size_t size) { return make(memory, size); }
int cuMemAllocHost(void **memory, size_t size) { return make(memory, size); }
int cuStreamCreate(void **stream, unsigned flags) { return make(stream, sizeof(Queue)); }
int cuMemFree(void *memory) { return drop(memory); }
int cuMemFreeHost(void *memory) { return drop(memory); }
int cuStreamDestroy(void *stream) { return drop(stream); }
int cuGraphDestroy(void *graph) { return drop(graph); }
int cuGraphExecDestroy(void *graph) { return drop(graph); }

int cuMemcpyHtoDAsync(void *to, void *from, size_t size, Queue *stream) {
  return push(stream, (Work){to, from, size});
}
int cuMemcpyDtoHAsync(void *to, void *from, size_t size, Queue *stream) {
  return push(stream, (Work){to, from, size});
}
int cuLaunchHostFunc(Queue *stream, void (*function)(void *), void *data) {
  return push(stream, (Work){.to = data, .function = function});
}
int cuStreamSynchronize(Queue *stream) {
  NEED_CONTEXT;
  if (stream->capturing) return NOT_WHILE_CAPTURING;
  for (Work *work = stream->work; work < stream->work + stream->count; work++)
    if (work->function) work->function(work->to);
    else memcpy(work->to, work->from, work->size);
  stream->count = 0;
  return OK;
}

int cuStreamBeginCapture(Queue *stream, int mode) {
  if (stream->count) return NOT_WHILE_CAPTURING;
  stream->capturing = 1;
  return OK;
}
int cuGraphInstantiate(void **copy, Queue *graph, unsigned long long flags) {
  int status = make(copy, sizeof(Queue));
  if (status == OK) *(Queue *)*copy = *graph;
  return status;
}
int cuGraphInstantiateWithFlags(void **copy, Queue *graph, unsigned long long flags) {
  return cuGraphInstantiate(copy, graph, flags);
}
int cuStreamEndCapture(Queue *stream, void **graph) {
  int status = getenv("STAND_IN_NO_CAPTURE") ? SPOILT : cuGraphInstantiate(graph, stream, 0);
  stream->count = stream->capturing = 0;
  return status;
}
int cuGraphLaunch(Queue *graph, Queue *stream) {
  NEED_CONTEXT;
  replays++;
  for (int index = 0; index < graph->count; index++) push(stream, graph->work[index]);
  return OK;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, long flags, int *status) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
  if (status) *status = !*function;
  return OK;
}
