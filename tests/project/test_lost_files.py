"""No command replaces an input, a file of another kind, or work that it was not told to."""

import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from sar_calib.cli import main as calib
from sar_export.cli import main as export
from sar_runtime import SarError
from sar_runtime.model.file import ModelFile
from sar_runtime.writing.outputs import MODEL, Output
from sar_train.cli import main as train

WRITERS = {
    "model.pt": (train, "chips/train -o"),
    "other.onnx": (export, "model.pt -o"),
    "field.onnx": (calib, "threshold model.onnx --keep 0.9 -o"),
    "report.html": (calib, "evaluate model.onnx --known chips/test --report"),
}


def run(command, arguments, code=0):
    done = CliRunner().invoke(command, arguments.split(), catch_exceptions=False)
    assert done.exit_code == code, done.stderr
    return done.stderr


@pytest.fixture(autouse=True)
def folder(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("model.pt", "model.onnx"):
        shutil.copy(demo / name, name)
    Path("chips").symlink_to(demo / "chips")


@pytest.mark.parametrize("own", WRITERS)
def test_a_file_of_another_kind_stays_whatever_its_name(own):
    command, arguments = WRITERS[own]
    others = {
        ".pt": Path("model.pt").read_bytes(),
        ".onnx": Path("model.onnx").read_bytes(),
        ".png": next(Path("chips/test").glob("*/*")).read_bytes(),
        ".htm": b"<!DOCTYPE html><title>My notes</title>",
    }
    others.pop(Path(own).suffix, None)
    target = Path("precious").with_suffix(Path(own).suffix)
    for content in others.values():
        target.write_bytes(content)
        assert "would replace" in run(command, f"{arguments} {target}", 2)
        assert target.read_bytes() == content


def test_an_input_stays_under_any_name():
    Path("link.onnx").symlink_to("model.onnx")
    assert "the input" in run(calib, "threshold model.onnx --keep 0.9 -o link.onnx", 2)


@pytest.mark.parametrize("own", ["field.onnx", "report.html"])
def test_a_named_output_replaces_an_empty_file_and_its_own_kind(own):
    command, arguments = WRITERS[own]
    Path(own).touch()
    for _ in range(2):
        before = Path(own).stat().st_ino
        run(command, f"{arguments} {own}")
        assert Path(own).stat().st_ino != before


@pytest.mark.parametrize("how", ["chips/test", "--keep 0.9"])
def test_a_plain_export_keeps_a_field_threshold(how):
    run(calib, f"threshold model.onnx {how} -o field.onnx")
    field = Path("field.onnx").replace("model.onnx").read_bytes()
    assert "name it with --output" in run(export, "model.pt", 2)
    assert Path("model.onnx").read_bytes() == field


def test_chosen_options_are_replaced_only_by_the_same():
    for options, code in (("--keep 0.9", 0), ("", 2), ("--keep 0.8", 2), ("--keep 0.9", 0)):
        run(export, f"model.pt {options}", code)
    assert ModelFile.open("model.onnx").description.threshold.keep == 0.9


def test_a_plain_export_follows_its_own_checkpoint_and_no_other():
    quick = "chips/test --epochs 1 --loss ce -o"
    run(train, f"{quick} stranger.pt")
    shutil.copy("model.onnx", "stranger.onnx")
    assert "name it with --output" in run(export, "stranger.pt", 2)
    for seed in (1, 2):
        run(train, f"{quick} model.pt --seed {seed}")
    run(export, "model.pt")
    assert ModelFile.open("model.onnx").description.loss == "ce"


def test_a_file_that_appears_during_the_job_stays():
    output = Output(Path("late.onnx"), MODEL, named=False)
    shutil.copy("model.onnx", "late.onnx")
    with pytest.raises(SarError, match="already there"):
        output.write(b"new")
