"""Conversion on untrained networks of every shape, where only the arithmetic can be judged."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import onnx  # noqa: E402
import onnxruntime  # noqa: E402
from torch import nn  # noqa: E402

from sar_calib.fit.network import Network  # noqa: E402
from sar_calib.fit.normalise import GainFree  # noqa: E402
from sar_export.precision.fp16 import to_fp16  # noqa: E402
from sar_export.precision.int8 import to_int8  # noqa: E402
from sar_export.precision.trunk import Trunk  # noqa: E402
from sar_runtime.backends.trt_build import build_engine  # noqa: E402
from sar_runtime.errors import CheckError, SarError  # noqa: E402
from sar_train.backbones.networks import build_network  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*Timing cache operations are no-ops")
BUILT_IN = ("resnet18", "densenet121", "vgg11", "mobilenet_v3_large", "preact_resnet18")


class Mixed(nn.Module):
    """A fork, a residual sum, a concatenation, groups, a gate, dead channels and no bias."""

    def __init__(self, classes):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 16, 3, 2), nn.ReLU(), nn.MaxPool2d(2))
        self.left = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.ReLU6())
        self.right = nn.Sequential(nn.Conv2d(16, 16, 1, bias=False), nn.Conv2d(16, 16, 1, groups=2))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(16, 16, 1), nn.Hardsigmoid())
        self.last = nn.Sequential(nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 16, 3), nn.ReLU())
        self.fc = nn.Linear(16, classes)
        self.right[0].weight.data[0] = 0
        # Weight decay leaves such channels, whose bias is all that they give.
        self.last[2].weight.data[0] *= 1e-36
        self.last[2].bias.data[0] = 1

    def forward(self, x):
        x = self.stem(x)
        right = self.right(x)
        both = torch.cat([x + self.left(x), right * self.gate(right)], 1)
        return self.fc(self.last(both).mean((2, 3)))


@pytest.fixture(
    scope="module", params=["mixed", *(pytest.param(n, marks=pytest.mark.full) for n in BUILT_IN)]
)
def untrained(request, calibrator, export_network):
    torch.manual_seed(0)
    classes = len(calibrator.training.classes)
    if request.param == "mixed":
        network = Network(GainFree(), Mixed(classes), {"right": "right", "last": "last"})
    else:
        network = build_network(request.param, classes, calibrator.spec)
    # Batch norm must have seen chips, or the activations fade from layer to layer.
    for module in network.modules():
        module.momentum = None
    with torch.no_grad():
        network.train()(calibrator.training.chips[::16])
    return export_network(network)


def change(model, converter, chips):
    trunk = Trunk(model)
    converter(trunk, np.ascontiguousarray(chips))
    return replace(
        model, content=trunk.serialise(), description=replace(model.description, probes=None)
    )


@pytest.mark.parametrize(("converter", "least"), [(to_fp16, 0.999), (to_int8, 0.99)])
def test_it_converts_runs_and_builds(untrained, calibrator, fetch, converter, least, tmp_path):
    chips = calibrator.training.chips[::32]
    model = change(untrained, converter, chips)
    onnx.checker.check_model(model.content, full_check=True)
    want = fetch(untrained, chips)
    for backend in ("cpu", "openvino"):
        got = fetch(model, chips, backend)
        assert all(array.dtype == np.float32 and np.isfinite(array).all() for array in got.values())
        assert np.corrcoef(got["feature_map"].ravel(), want["feature_map"].ravel())[0, 1] > least
        # A deep random network magnifies rounding, which a trained one does not.
        assert np.corrcoef(got["logits"].ravel(), want["logits"].ravel())[0, 1] > least**30
    pytest.importorskip("tensorrt_rtx_libs")
    rtx = pytest.importorskip("tensorrt_rtx_bindings")
    one_profile = replace(model, description=replace(model.description, batch=1))
    assert build_engine(rtx, one_profile, "A GPU", tmp_path)


def test_onnxruntime_runs_all_but_the_first_convolution_in_integers(
    untrained, calibrator, tmp_path
):
    model = change(untrained, to_int8, calibrator.training.chips[:4])
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(model.content, options, ["CPUExecutionProvider"])
    before, after = (
        Counter(node.op_type for node in proto.graph.node)
        for proto in (onnx.load_from_string(model.content), onnx.load(tmp_path / "optimised.onnx"))
    )
    assert after["QLinearConv"] == before["Conv"] - 1, after


def test_fp16_refuses_activations_near_its_limit(fp32, calibrator):
    loud = onnx.load_from_string(fp32.content)
    first = next(node for node in loud.graph.node if node.op_type == "Conv")
    weights = next(tensor for tensor in loud.graph.initializer if tensor.name == first.input[1])
    larger = onnx.numpy_helper.to_array(weights) * 1e5
    weights.CopyFrom(onnx.numpy_helper.from_array(larger, weights.name))
    unprobed = replace(fp32.description, probes=None)
    model = replace(fp32, content=loud.SerializeToString(), description=unprobed)
    with pytest.raises(CheckError, match="65504"):
        change(model, to_fp16, calibrator.training.chips[:4])


def test_a_network_without_convolutions_is_refused(calibrator, export_network):
    classes = len(calibrator.training.classes)
    layers = nn.Sequential(nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(16, classes))
    with pytest.raises(SarError, match="has none"):
        Trunk(export_network(Network(GainFree(), layers, {"pool": "0"})))
