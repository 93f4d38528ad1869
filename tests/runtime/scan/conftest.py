"""A hand-built finder for the tiny model: it marks the centre of whatever outshines its ground."""

import dataclasses

import numpy as np
import pytest

from sar_runtime import Recognizer
from sar_runtime.backends.base import BackendSettings
from sar_runtime.backends.ort import Cpu
from sar_runtime.description import FinderSpec
from sar_runtime.model.file import ModelFile
from sar_runtime.model.finder import FinderFile

FINDER = """
<ir_version: 10, opset_import: ["": 17]>
finder (float[1, 1, 256, 256] chip) => (float[1, 1, 32, 32] objectness, float[1, 2, 32, 32] offset)
<float tiny = {1e-30}, float six = {6}>
{
    peak = ReduceMax (chip)
    gain = Add(peak, tiny)
    x = Div(chip, gain)
    near = AveragePool <kernel_shape = [16, 16], strides = [8, 8], pads = [4, 4, 4, 4]> (x)
    wide = AveragePool <kernel_shape = [56, 56], strides = [8, 8], pads = [24, 24, 24, 24]> (x)
    both = Sum(near, wide, tiny)
    objectness = Div(near, both)
    sharp = Pow(x, six)
    moments = Conv <strides = [8, 8], pads = [8, 8, 8, 8]> (sharp, ramps)
    total = Conv <strides = [8, 8], pads = [8, 8, 8, 8]> (sharp, ones)
    mass = Add(total, tiny)
    offset = Div(moments, mass)
}
"""
SPEC = FinderSpec(256, 8, 32, 16, threshold=0.62, keep=1, chips=1, steps=1, clutter=False)


@pytest.fixture(scope="session")
def make_scanning(make_model):
    """As `make_model`, with the finder. Its tiles have their seams at 224, 416 and so on."""
    onnx = pytest.importorskip("onnx")
    from sar_calib.stamp import stamp

    graph = onnx.parser.parse_model(FINDER)
    for name, weights in {
        "ramps": np.indices((24, 24))[:, None] - 11.5,
        "ones": np.ones((1, 1, 24, 24)),
    }.items():
        graph.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(weights), name))
    finder = FinderFile(graph.SerializeToString(), SPEC)
    with Cpu(finder, BackendSettings(1)) as backend:
        spec = dataclasses.replace(SPEC, probes=finder.answer_probes(backend.run))

    def make(**changes):
        path = make_model(**changes)
        model = ModelFile.open(path)
        description = dataclasses.replace(model.description, finder=spec)
        path.write_bytes(stamp(model.content, description, finder.content).content)
        return path

    return make


@pytest.fixture(scope="session")
def scanning(make_scanning):
    return make_scanning()


@pytest.fixture(scope="session")
def scan(scanning):
    """The targets of a scene. Keywords are those of `scan`, and `read` has the Recognizer's."""

    def run(scenes, model=scanning, read=(), **settings):
        with Recognizer(model, "cpu", 1, **dict(read)) as recognizer:
            return list(recognizer.scan(scenes, **settings))

    return run


@pytest.fixture(scope="session")
def scene():
    """Ground with a bright square about each of these pixels, and a dim bar above it."""

    def make(places=((60, 70), (223, 300), (330, 225)), shape=(400, 460)):
        pixels = np.random.default_rng(0).integers(15, 26, shape, np.uint16)
        for row, column in places:
            pixels[max(row - 7, 0) : max(row - 4, 0), max(column - 6, 0) : column + 7] = 45
            pixels[row - 3 : row + 4, column - 3 : column + 4] = 250
        return pixels

    return make


@pytest.fixture(scope="session")
def lie_at():
    """Assert that there is one target at each place, and no other."""

    def check(targets, places=((60, 70), (223, 300), (330, 225)), within=0.3):
        assert [target.error for target in targets if target.error] == []
        found = np.reshape([(target.row, target.column) for target in targets], (-1, 1, 2))
        near = np.linalg.norm(found - np.reshape(places, (-1, 2)), axis=2) <= within
        assert len(targets) == len(places)
        assert near.sum(0).tolist() == [1] * len(places)

    return check
