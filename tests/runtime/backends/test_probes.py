import base64
import dataclasses
import os

import numpy as np
import pytest

from sar_runtime.backends import Backend, open_backend
from sar_runtime.errors import ModelError
from sar_runtime.model.probes import ProbeError, check_probes, make_probes


def column(index, change):
    def fault(run, chips, outputs):
        logits, summary = run(chips, outputs)
        summary[:, index] = change(summary[:, index])
        return [logits, summary]

    return fault


FAULTS = {
    "transposed": lambda run, chips, outputs: run(chips.swapaxes(2, 3), outputs),
    "stale input": lambda run, chips, outputs: run(chips[[0] * len(chips)], outputs),
    "reversed batch": lambda run, chips, outputs: run(chips[::-1], outputs),
    "zeros": lambda run, chips, outputs: [0 * answer for answer in run(chips, outputs)],
    "wrong only alone": lambda run, chips, outputs: [
        answer * (1 + (len(chips) == 1)) for answer in run(chips, outputs)
    ],
    "another class": column(0, lambda best: (best + 1) % 2),
    "no such class": column(0, lambda best: best + 0.5),
    "overflowed norm": column(2, lambda norm: norm * np.inf),
    "NaN score": column(3, lambda score: score * np.nan),
    "halved score": column(3, lambda score: score / 2),
}


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_back_end_fails_at_every_precision(export, precision, fault):
    model = export(precision)
    with open_backend(model, "cpu", 1) as backend, pytest.raises(ProbeError, match="is off by"):
        check_probes(model.description, lambda *call: FAULTS[fault](backend.run, *call))


@pytest.mark.parametrize("kind", ["fp32", "batch4"])
def test_the_cpu_starts_with_two_small_runs(export, kind, monkeypatch):
    counts, real = [], Backend.run
    monkeypatch.setattr(Backend, "run", lambda *call: counts.append(len(call[1])) or real(*call))
    open_backend(export(kind), "cpu", 1).close()
    assert counts == [1, 4]


def test_real_bfloat16_fails_the_fp32_probes(start, export):
    start(export(), "openvino").close()
    import openvino

    present = "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    if not present or os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":
        pytest.skip("this CPU has no bfloat16, or OpenVINO may not use it")
    options = {"INFERENCE_PRECISION_HINT": "bf16", "EXECUTION_MODE_HINT": "PERFORMANCE"}
    with pytest.raises(ProbeError, match="fp32 allows"):
        open_backend(export(), "openvino", provider_options=options)


def test_probes_hold_the_chips_and_their_answers(export):
    size = export().description.chip.size
    chips = np.random.default_rng(0).integers(1, 255, (3, size, size), np.uint8).swapaxes(1, 2)
    with open_backend(export(), "cpu", 1) as backend:
        probes = make_probes(chips, backend.run)
        description = dataclasses.replace(export().description, probes=probes)
        stored = type(description).from_json(description.to_json())
        assert check_probes(stored, backend.run) < 1e-5
        assert check_probes(dataclasses.replace(stored, probes=None), None) is None
    assert base64.b64decode(probes.chips) == bytes(chips.flatten())


def test_probes_with_no_finite_answer_are_not_made():
    with pytest.raises(ModelError, match="no finite answer"):
        make_probes(np.ones((1, 8, 8), np.uint8), lambda *_: [np.full((1, 4), np.nan)] * 2)


@pytest.mark.parametrize("damage", [{"chips": "AAAA"}, {"chips": ""}, {"expected": {}}])
def test_damaged_probes_are_the_models_fault(export, damage):
    probes = dataclasses.replace(export().description.probes, **damage)
    description = dataclasses.replace(export().description, probes=probes)
    with pytest.raises(ModelError, match="probes are damaged"):
        open_backend(dataclasses.replace(export(), description=description), "cpu")
