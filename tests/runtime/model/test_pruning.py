import numpy as np
import pytest

from sar_runtime.backends import open_backend
from sar_runtime.errors import BackendError
from sar_runtime.model.file import ModelFile
from sar_runtime.model.pruning import pruned

onnx = pytest.importorskip("onnx")
HEAD = '<ir_version: 10, opset_import: ["": 18]> '


def test_only_the_nodes_behind_the_outputs_stay(model):
    file = ModelFile.open(model)
    whole, lean = map(onnx.load_from_string, (file.content, pruned(file.content, file.probed)))
    onnx.checker.check_model(lean)
    extracted = onnx.utils.Extractor(whole).extract_model(["chip"], list(file.probed))
    assert list(lean.graph.node) == list(extracted.graph.node) != list(whole.graph.node)
    assert tuple(output.name for output in lean.graph.output) == file.probed


def test_a_graph_with_a_branch_stays_whole():
    text = """g (float[2] x, bool c) => (float[2] y, float[2] z) {
        z = Neg(x)
        y = If <then_branch = a () => (float[2] t) {t = Abs(z)},
                else_branch = b () => (float[2] e) {e = Abs(x)}> (c)
    }"""
    content = onnx.parser.parse_model(HEAD + text).SerializeToString()
    assert pruned(content, ["y"]) == content


def test_cpu_gives_the_same_answer_beside_other_outputs(model):
    file = ModelFile.open(model)
    chips = np.random.default_rng(0).random((3, *file.shape), np.float32)
    with open_backend(file, "cpu") as backend:
        alone = backend.run(chips, file.probed)
        *beside, maps = backend.run(chips, [*file.probed, "feature_map"])
    np.testing.assert_allclose(np.hstack(alone), np.hstack(beside), rtol=1e-5, atol=1e-6)
    assert len(maps) == 3
    with pytest.raises(BackendError, match="closed"):
        backend.run(chips, ["feature_map"])


def test_many_sets_of_outputs_open_few_graphs(model):
    file = ModelFile.open(model)
    chips = np.random.default_rng(0).random((1, *file.shape), np.float32)
    with open_backend(file, "cpu") as backend:
        together = backend.run(chips, file.outputs)
        for name, expected in zip(file.outputs, together, strict=True):
            np.testing.assert_allclose(backend.run(chips, [name])[0], expected, atol=1e-5)
        assert len(backend._others) == 4 < len(file.outputs)
