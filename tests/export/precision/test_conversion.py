from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import onnx  # noqa: E402

from sar_export import precision  # noqa: E402
from sar_export.exporting import ExportOptions, export  # noqa: E402
from sar_export.precision import int8  # noqa: E402
from sar_runtime import Recognizer  # noqa: E402
from sar_runtime.errors import CheckError  # noqa: E402
from sar_runtime.model.precision import BUDGETS  # noqa: E402
from sar_train.checkpoint import Checkpoint  # noqa: E402

HALF = onnx.TensorProto.FLOAT16
each_precision = pytest.mark.parametrize("kind", ["fp16", "int8"])


def graph_of(model):
    return onnx.load_from_string(model.content).graph


def constants(graph):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}


@each_precision
@pytest.mark.parametrize("backend", ["cpu", "openvino"])
def test_every_output_stays_float32_and_close(fp32, converted, calibrator, fetch, kind, backend):
    onnx.checker.check_model(converted(kind).content, full_check=True)
    chips = calibrator.held.chips
    want, got = fetch(fp32, chips), fetch(converted(kind), chips, backend)
    assert converted(kind).description.precision == kind
    for name in set(want) - {"summary"}:
        assert (got[name].dtype, got[name].shape) == (np.float32, want[name].shape)
        error = np.abs(got[name] - want[name]).mean() / np.abs(want[name]).mean()
        assert 0 < error < {"fp16": 0.005, "int8": 0.08}[kind], name


def test_int8_sets_the_candidates_from_its_own_logits(fp32, calibrator, fetch):
    # With the labels shifted the class is in doubt, however well the demo has trained.
    held = replace(calibrator.held, labels=calibrator.held.labels.roll(1))
    model = precision.convert(fp32, "int8", calibrator.training, held)
    logits = fetch(model, held.chips)["logits"]
    gaps = logits.max(1) - logits[np.arange(len(held)), held.labels]
    assert model.description.class_sets.gaps == pytest.approx(sorted(gaps[gaps > 0]), abs=1e-4)
    assert model.description.class_sets.widest > 0


def test_fp16_is_the_trunk_and_nothing_else(fp32, converted):
    graph = graph_of(converted("fp16"))
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    half = Counter(node.op_type for node in graph.node if types.get(node.output[0]) == HALF)
    count = sum(node.op_type == "Conv" for node in graph_of(fp32).node)
    assert half - Counter(Cast=1) == Counter(Conv=count, Relu=count, AveragePool=2)


def test_int8_is_what_tensorrt_takes_and_leaves_the_head_alone(fp32, converted):
    graph = graph_of(converted("int8"))
    stored = constants(graph)
    zeros = [stored[node.input[2]] for node in graph.node if node.op_type.endswith("izeLinear")]
    assert zeros
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    original = constants(graph_of(fp32))
    for node in graph.node:
        if node.op_type == "Conv":
            assert stored[node.input[2]].dtype == np.float32
        elif node.op_type in ("Gemm", "MatMul"):
            np.testing.assert_array_equal(stored[node.input[1]], original[node.input[1]])
    assert len(converted("int8").content) <= 1e6


def test_no_two_int8_products_can_overflow_16_bits(converted):
    stored = constants(graph_of(converted("int8"))).values()
    peaks = [np.abs(array.astype(int)).max() for array in stored if array.dtype == np.int8]
    assert 0 < 2 * 255 * max(peaks) < 2**15
    assert not converted("int8").description.saturates


def test_int8_rounding_keeps_the_sum_of_each_kernel():
    kernels = np.random.default_rng(0).uniform(-64, 64, (8, 8, 9)).astype(np.float32)
    kernels[0, :2] = [[64], [-64]]
    levels = int8._round_kernels(kernels)
    assert np.abs(levels - kernels).max() < 1
    assert np.abs((levels - kernels).sum(2)).max() <= 0.5


@each_precision
def test_the_threshold_comes_from_the_converted_graph(fp32, converted, calibrator, kind):
    with Recognizer(converted(kind), "cpu") as recognizer:
        scores = [
            each.score for each in recognizer.predict_batch(calibrator.held.chips[:, 0].numpy())
        ]
    threshold = converted(kind).description.threshold
    np.testing.assert_allclose(threshold.scores, np.sort(scores), atol=2e-5)
    assert not np.allclose(threshold.scores, fp32.description.threshold.scores, atol=2e-5, rtol=0)


def test_ranges_come_from_the_training_chips_alone(fp32, converted, calibrator):
    training, held = calibrator.training, calibrator.held
    fewer_held, fewer_training = (s.select(torch.arange(len(s)) % 2 == 0) for s in (held, training))
    usual = graph_of(converted("int8"))
    assert graph_of(precision.convert(fp32, "int8", training, fewer_held)) == usual
    assert graph_of(precision.convert(fp32, "int8", fewer_training, held)) != usual


def test_a_conversion_that_leaves_no_evidence_is_refused(fp32, calibrator):
    """Blank chips give ranges that real ones overflow."""
    blank = replace(calibrator.training, windows=torch.ones_like(calibrator.training.windows))
    with pytest.raises(CheckError, match="use a higher precision"):
        precision.convert(fp32, "int8", blank, calibrator.held)


def test_too_many_changes_are_reported_and_refused(fp32, calibrator, caplog, monkeypatch):
    def reverse_the_classes(trunk, _chips):
        head = next(node for node in trunk.graph if node.op_type == "Gemm")
        head.replace_input_with(1, trunk.constant(head.inputs[1].const_value.numpy()[::-1].copy()))

    monkeypatch.setitem(precision._CONVERTERS, "int8", reverse_the_classes)
    with pytest.raises(CheckError, match=r"budget of 1\.5%"):
        precision.convert(fp32, "int8", calibrator.training, calibrator.held)
    report = caplog.text
    assert all(words in report for words in ("class changes", "decision changes", "keeps"))


@each_precision
@pytest.mark.parametrize("chips", [19, 100, 200, 300, 5000])
def test_chance_seldom_trips_the_budget(kind, chips):
    allowed, share = precision.allowed_changes(kind, chips), BUDGETS[kind].against_fp32
    pairs = np.random.default_rng(0).binomial(chips, share / 2, 100_000)
    assert (2 * pairs > allowed).mean() < 0.01
    assert allowed <= 2 + 5 * share * chips


@each_precision
def test_a_fixed_batch_converts_and_holds_no_path(
    demo, converted, calibrator, fetch, kind, tmp_path
):
    checkpoint, options = Checkpoint.load(demo / "model.pt"), ExportOptions(kind, batch=3)
    model = export(checkpoint, tmp_path / "model.onnx", options, demo / "chips/train")
    assert graph_of(model).input[0].type.tensor_type.shape.dim[0].dim_value == 3
    chips = calibrator.held.chips[:7]
    want = fetch(converted(kind), chips)["logits"]
    np.testing.assert_allclose(fetch(model, chips)["logits"], want, atol=0.03 * want.max())
    for text in (str(demo), str(tmp_path), "site-packages", "graph.py"):
        assert text.encode() not in model.content
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
