"""What every back end must do. A back end that this machine lacks is skipped."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sar_runtime.errors import BackendError, SarError
from sar_runtime.model.precision import BUDGETS
from sar_runtime.model.probes import ProbeError

SUMMARY = ["summary"]
SCORE = 3


def reference(model, chips, outputs):
    """Plain onnxruntime, with none of our code."""
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.content, options, ["CPUExecutionProvider"])
    return session.run(outputs, {"chip": chips})


def assert_close(got, expected, share=2e-4):
    assert (got.dtype, got.shape) == (np.float32, expected.shape)
    np.testing.assert_allclose(got, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.fixture(scope="module")
def backend(start, export, name):
    with start(export(), name) as opened:
        yield opened


def test_it_says_what_it_is_and_has_passed_the_probes(backend, name):
    assert backend.name == name
    assert backend.device.isprintable()
    assert any(library in backend.device for library in ("onnxruntime", "OpenVINO", "TensorRT"))
    assert 0 <= backend.probe_error <= BUDGETS["fp32"].probe_error


def test_every_output_is_true_fp32(backend, export, chips):
    # TF32 and bfloat16 both miss this tolerance.
    outputs = list(export().description.outputs)[::-1]
    answers = backend.run(chips[:8], outputs)
    for got, expected in zip(answers, reference(export(), chips[:8], outputs), strict=True):
        assert_close(got, expected)


@pytest.mark.parametrize("count", [1, 2, 8, 9, 33, 70])
def test_any_number_of_chips(backend, export, chips, count):
    (expected,) = reference(export(), chips[:count], ["logits"])
    assert_close(backend.run(chips[:count], ["logits"])[0], expected)


def test_a_fixed_batch_graph_takes_any_number_too(start, export, name, chips):
    (expected,) = reference(export(), chips[:9], ["logits"])
    with start(export("batch4"), name) as backend:
        for count in (1, 4, 5, 9):
            assert_close(backend.run(chips[:count], ["logits"])[0], expected[:count])


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_lower_precisions_decide_as_on_the_cpu(start, export, name, chips, precision):
    model = export(precision)
    with start(model, name) as backend:
        (got,) = backend.run(chips, SUMMARY)
    (expected,) = reference(model, chips, SUMMARY)
    assert_close(got[:, SCORE], expected[:, SCORE], BUDGETS[precision].probe_error)
    threshold = model.description.threshold.value
    known = expected[:, SCORE] >= threshold
    assert ((got[:, SCORE] >= threshold) != known).sum() <= 1
    assert (got[known, 0] == expected[known, 0]).all()


def test_arrays_belong_to_the_caller(backend, chips):
    chip = chips[:1].copy()
    (first,) = backend.run(chip, SUMMARY)
    kept = first.copy()
    (second,) = backend.run(chips[-1:], SUMMARY)
    assert not np.array_equal(second, kept)
    second[:] = np.nan
    np.testing.assert_array_equal(first, kept)
    np.testing.assert_array_equal(chip, chips[:1])
    np.testing.assert_array_equal(backend.run(chip, SUMMARY)[0], kept)


def test_a_strided_read_only_view_gives_the_same(backend, chips):
    view = chips[:4:2, :, ::-1]
    view.flags.writeable = False
    assert_close(backend.run(view, SUMMARY)[0], backend.run(view.copy(), SUMMARY)[0])


def test_threads_may_share_it(backend, chips):
    def answer(index):
        return backend.run(chips[index : index + 1 + index % 3], ["logits"])[0]

    expected = [answer(index) for index in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for got, alone in zip(pool.map(answer, range(24)), expected, strict=True):
            assert_close(got, alone)


def test_wrong_calls_raise_and_leave_it_working(backend, chips):
    for wrong in (chips[:0], chips[:1, :, :1], chips[0]):
        with pytest.raises(SarError, match="the graph takes"):
            backend.run(wrong, SUMMARY)
    with pytest.raises(BackendError, match="nonesuch"):
        backend.run(chips[:1], ["nonesuch"])
    assert np.isfinite(backend.run(chips[:1], SUMMARY)[0]).all()


def test_only_a_back_end_with_its_own_buffers_times_transfers(backend, name, chips):
    seconds = backend.transfer_seconds(chips[:40], SUMMARY)
    assert seconds > 0 if name in ("cuda", "tensorrt") else seconds is None


def test_it_is_refused_if_it_disagrees_with_the_probes(start, export, name, with_wrong_probes):
    with pytest.raises(ProbeError, match=f"cannot use {name}: .* logits is off by 0.99%"):
        start(with_wrong_probes(export()), name)


def test_closing_is_final_and_leaves_others_open(start, backend, export, name, chips):
    other = start(export(), name, spin=False)
    (answer,) = other.run(chips[:1], SUMMARY)
    other.close()
    other.close()
    with pytest.raises(BackendError, match="closed"):
        other.run(chips[:1], SUMMARY)
    assert_close(backend.run(chips[:1], SUMMARY)[0], answer)
