import json
import platform
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import onnxruntime
import pytest

from sar_runtime import Recognizer
from sar_runtime.backends import open_backend
from sar_runtime.model.file import ModelFile
from sar_runtime.model.probes import check_probes

FOLDER = Path(__file__).with_name("format-1")
NUMBERS = ("confidence", "uncertainty", "feature_norm", "score")
TOLERANCE = {"fp32": 1e-3, "int8": 0.03}
HASWELL = ["qemu-x86_64", "-cpu", "Haswell"]


def assert_answers_alike(model, precision, backend="cpu", launcher=()):
    stored = map(json.loads, (FOLDER / f"{precision}.jsonl").read_text().splitlines())
    infer = [*launcher, sys.executable, Path(sys.executable).with_name("sar-runtime"), "infer"]
    arguments = [model, FOLDER / "chips.npz", "--format=jsonl", f"--backend={backend}"]
    results = map(json.loads, subprocess.check_output([*infer, *arguments]).splitlines())
    for now, then in zip(results, stored, strict=True):
        assert now["decision"] == then["decision"]
        assert now["decision"] == "unknown" or now["best_class"] == then["best_class"]
        assert now["candidates"] == [now["best_class"]]
        assert [now[name] for name in NUMBERS] == pytest.approx(
            [then[name] for name in NUMBERS], rel=TOLERANCE[precision], abs=TOLERANCE[precision]
        )


@pytest.mark.parametrize("precision", TOLERANCE)
def test_a_model_answers_as_it_did(precision):
    assert_answers_alike(FOLDER / f"{precision}.onnx", precision)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
@pytest.mark.parametrize(
    ("backend", "launcher"),
    [
        ("CPUExecutionProvider", []),
        ("openvino", []),
        ("openvino", ["env", "ONEDNN_MAX_CPU_ISA=AVX2"]),
        pytest.param("cpu", HASWELL, marks=pytest.mark.full),
        pytest.param("CPUExecutionProvider", HASWELL, marks=pytest.mark.full),
    ],
)
def test_int8_answers_as_it_did_with_and_without_vnni(backend, launcher):
    if backend == "openvino" and not find_spec("openvino"):
        pytest.skip("openvino is not installed")
    assert_answers_alike(FOLDER / "int8.onnx", "int8", backend, launcher)


def test_int8_takes_exact_kernels_only_where_the_fast_ones_are_wrong():
    model = ModelFile.open(FOLDER / "int8.onnx")
    plain = onnxruntime.InferenceSession(model.content, providers=["CPUExecutionProvider"])
    error = check_probes(model.description, lambda chips, names: plain.run(names, {"chip": chips}))
    with open_backend(model, "cpu") as backend:
        options = backend._session.get_session_options()
    exact = options.get_session_config_entry("session.x64quantprecision") == "1"
    assert exact == (error > 0.03)


@pytest.mark.parametrize("precision", TOLERANCE)
def test_a_model_keeps_its_hash_and_its_whole_description(cli, precision):
    then = json.loads((FOLDER / f"{precision}.json").read_text())
    now = json.loads(cli("sar-runtime", "info", FOLDER / f"{precision}.onnx", "--json").stdout)
    now["chip"] = {key: now["chip"][key] for key in then["chip"]}
    assert {key: now[key] for key in then} == then


def test_the_checkpoint_exports_to_the_same_answers(cli, tmp_path):
    done = cli("sar-export", FOLDER / "model.pt", "-o", tmp_path / "model.onnx")
    assert "cannot scan scenes" in done.stderr
    assert_answers_alike(tmp_path / "model.onnx", "fp32")


def test_the_checkpoint_finds_its_chips_again(cli, tmp_path):
    options = ["--score", "energy", "--data", FOLDER / "train", "-o", tmp_path / "model.onnx"]
    cli("sar-export", FOLDER / "model.pt", *options, "--finder-steps", 0)
    assert len(Recognizer(tmp_path / "model.onnx").threshold.scores) == 24


def test_the_checkpoint_gains_the_new_records_from_its_chips(cli, tmp_path):
    options = ["--data", FOLDER / "train", "--finder-steps", 2, "-o", tmp_path / "new.onnx"]
    cli("sar-export", FOLDER / "model.pt", *options)
    assert_answers_alike(tmp_path / "new.onnx", "fp32")
    made = Recognizer(tmp_path / "new.onnx").description
    assert made.unknowns
    assert made.finder.chips == 24
    assert [each.chips for each in made.held_out.values()] == [8, 8, 8]
    done = cli("sar-calib", "evaluate", tmp_path / "new.onnx", "--known", FOLDER / "train", code=2)
    assert "96 that trained the model" in done.stderr


def test_a_plain_export_replaces_its_own_earlier_one_alone(cli, tmp_path):
    shutil.copy(FOLDER / "model.pt", tmp_path)
    for earlier, code in (("int8.onnx", 2), ("fp32.onnx", 0)):
        shutil.copy(FOLDER / earlier, tmp_path / "model.onnx")
        cli("sar-export", tmp_path / "model.pt", code=code)


def test_a_model_takes_a_new_threshold_and_says_what_it_cannot_know(cli, tmp_path):
    arguments = FOLDER / "fp32.onnx", FOLDER / "train", "-o", tmp_path / "field.onnx"
    assert "does not record its training chips" in cli("sar-calib", "threshold", *arguments).stderr
    assert len(Recognizer(tmp_path / "field.onnx").threshold.scores) == 120
    field = Recognizer(tmp_path / "field.onnx")
    assert field.description.class_sets.chips == 120
    assert all(r.candidates[0] == r.best_class for r in field.predict_files(FOLDER / "chips.npz"))


def test_a_model_takes_several_looks():
    recognizer = Recognizer(FOLDER / "fp32.onnx")
    chip = next(recognizer.load(FOLDER / "chips.npz"))[1]
    one, fused = recognizer.predict(chip), recognizer.predict_looks([chip] * 3)
    assert (fused.decision, fused.candidates) == (one.decision, one.candidates)
    assert [getattr(fused, name) for name in NUMBERS] == pytest.approx(
        [getattr(one, name) for name in NUMBERS], rel=1e-4
    )
