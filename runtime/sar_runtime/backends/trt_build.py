"""Build a TensorRT engine from the ONNX file: one path for TensorRT 10.3 to 11."""

from pathlib import Path
from typing import Any

from sar_runtime.backends.engine_cache import CacheFile
from sar_runtime.backends.nvidia import batch_sizes
from sar_runtime.backends.trt_log import create, errors, failure, logger
from sar_runtime.description import INPUT
from sar_runtime.errors import BackendError
from sar_runtime.model.file import graph_hash
from sar_runtime.model.runnable import Runnable


def engine_entry(trt: Any, model: Runnable, gpu: str, cache: Path | None) -> CacheFile:
    return CacheFile(cache, "engine", graph_hash(model.content), gpu, trt.__version__)


def build_engine(
    trt: Any, model: Runnable, gpu: str, cache: Path | None, workspace_mib: int | None = None
) -> bytes:
    """Build with the module `trt` on the current GPU, named `gpu`, and store the engine."""
    entry = engine_entry(trt, model, gpu, cache)
    entry.prepare()
    builder = create(trt, trt.Builder)
    # Strong typing takes each layer's precision from the graph.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger(trt))
    if not parser.parse(model.content):
        raise BackendError(f"TensorRT refuses the graph: {parser.get_error(0)}")

    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)
    if workspace_mib is not None:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace_mib << 20)
    for size in batch_sizes(model):
        shape = (size, *model.shape)
        profile = builder.create_optimization_profile()
        profile.set_shape(INPUT, shape, shape, shape)
        config.add_optimization_profile(profile)

    # Timings are of layers, not weights, so every model on this GPU shares them.
    timing_entry = CacheFile(cache, "timings", gpu, trt.__version__)
    timings = config.create_timing_cache(timing_entry.read() or b"")
    if timings is None or not config.set_timing_cache(timings, False):
        timings = config.create_timing_cache(b"")
        config.set_timing_cache(timings, False)

    errors.clear()  # Those of a stale engine or timing cache are no reason for what follows.
    built = builder.build_serialized_network(network, config)
    if built is None:
        raise failure("build the engine")
    plan = bytes(built)
    entry.write(plan)
    timing_entry.write(bytes(timings.serialize()))
    return plan
