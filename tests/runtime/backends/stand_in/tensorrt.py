"""A stand-in for TensorRT on the stand-in driver: an engine is the ONNX file, run on the CPU.

It shows that our own Python is sound, and nothing about TensorRT. test_tensorrt.py checks the
names and arguments used here against NVIDIA's bindings.
"""

import ctypes
import os
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import onnxruntime

__version__ = "10.3.0"
driver = ctypes.CDLL("libcuda.so.1")
BuilderFlag, MemoryPoolType = MagicMock(), MagicMock()
NetworkDefinitionCreationFlag = SimpleNamespace(STRONGLY_TYPED=1)


class ILogger:
    ERROR = 1


def Builder(logger):
    if failure := os.environ.get("STAND_IN_FAILURE"):
        logger.log(ILogger.ERROR, failure)
        raise TypeError("pybind11::init(): factory function returned nullptr")
    builder = MagicMock()
    builder.create_builder_config().create_timing_cache().serialize.return_value = b"timings"
    builder.build_serialized_network = lambda network, config: network.content
    return builder


def OnnxParser(network, logger):
    def parse(content):
        network.content = content
        return True

    return SimpleNamespace(parse=parse)


def Runtime(logger):
    def deserialize_cuda_engine(plan):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            session = onnxruntime.InferenceSession(plan, options, ["CPUExecutionProvider"])
        except Exception:
            return None
        names = ["chip", *(output.name for output in session.get_outputs())]
        return SimpleNamespace(
            num_io_tensors=len(names),
            get_tensor_name=names.__getitem__,
            create_execution_context=lambda: ModelParts(session, names),
        )

    return SimpleNamespace(deserialize_cuda_engine=deserialize_cuda_engine)


class ModelParts:
    def __init__(self, session, names):
        self.session, self.names, self.tensors = session, names, {}
        self.kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.compute)

    def compute(self, _):
        answers = self.session.run(None, {"chip": self.tensors["chip"]})
        for name, answer in zip(self.names[1:], answers, strict=True):
            self.tensors[name][:] = answer
        if os.environ.get("STAND_IN_WRONG_SIZE") == str(len(answer)):
            self.tensors["answer"][-1] = 0

    def set_optimization_profile_async(self, index, stream):
        return True

    def set_input_shape(self, name, shape):
        answers = self.session.run(None, {name: np.ones(shape, np.float32)})
        self.shapes = dict(zip(self.names, [shape, *map(np.shape, answers)], strict=True))
        return True

    def get_tensor_shape(self, name):
        return self.shapes[name]

    def set_tensor_address(self, name, address):
        pointer = ctypes.cast(address, ctypes.POINTER(ctypes.c_float))
        self.tensors[name] = np.ctypeslib.as_array(pointer, self.shapes[name])
        return True

    def execute_async_v3(self, stream):
        bound = len(self.tensors) == len(self.names)
        return bound and not driver.cuLaunchHostFunc(ctypes.c_void_p(stream), self.kernel, None)
