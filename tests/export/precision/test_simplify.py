import numpy as np
import pytest

torch = pytest.importorskip("torch")

import onnx  # noqa: E402

from sar_train.backbones.networks import build_network  # noqa: E402


@pytest.fixture(scope="module")
def knn_model(calibrator, export_network):
    network = build_network("compact", len(calibrator.training.classes), calibrator.spec)
    return export_network(network, score="knn")


def test_a_tiny_addend_survives_the_optimiser(knn_model, fetch):
    """The normalisation divides by the chip's mean plus 1e-30."""
    side = knn_model.description.chip.size
    assert np.isfinite(fetch(knn_model, np.zeros((1, 1, side, side), np.float32))["logits"]).all()


def test_no_shape_arithmetic_and_no_second_relu(knn_model):
    nodes = onnx.load_from_string(knn_model.content).graph.node
    assert not {"Shape", "Expand", "Sum", "BatchNormalization"} & {node.op_type for node in nodes}
    relus = [node for node in nodes if node.op_type == "Relu"]
    assert not {node.input[0] for node in relus} & {node.output[0] for node in relus}
