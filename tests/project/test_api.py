"""The four packages as a program uses them."""

import importlib
import json
import logging
import subprocess
import sys

import pytest

from sar_runtime import ReadOptions, SarError

PACKAGES = ("sar_runtime", "sar_calib", "sar_train", "sar_export")
RELEASED = {
    "sar_calib.evaluation": "evaluate",
    "sar_calib.fit.normalise": "GreyLevels",
    "sar_calib.metrics": "auroc fpr95 aupr",
    "sar_export.importing": "Origin export_module",
    "sar_runtime.backends": "Backend",
    "sar_runtime.chips": "ReadOptions find_files load_chips",
    "sar_runtime.description": "ChipSpec",
    "sar_runtime.latency": "measure Plan",
    "sar_train.recipes": "Settings",
    "sar_train.simulated_set": "simulate",
    "sar_train.simulator": "simulate_chip",
    "sar_train.training": "train",
}
CHAIN = """
import logging, sys
from sar_calib import evaluate, recalibrate
from sar_export import export
from sar_train import train

def levels():
    names = ("torch.onnx", "onnxscript", "onnx_ir", "sar_runtime", "sar_train", "")
    return [logging.getLogger(name).level for name in names]

import torch.onnx
before, chips = levels(), sys.argv[1]
train(chips + "/train", epochs=1, loss="ce", exclude="sim_jeep")
export("model.pt", batch=2)
recalibrate("model.onnx", None, keep=0.9, output="field.onnx")
result = evaluate("field.onnx", chips + "/test", chips + "/test/sim_jeep")
assert (result.keep, list(result.unknown), result.description.batch) == (0.9, ["sim_jeep"], 2)
assert levels() == before
"""


@pytest.mark.parametrize("name", PACKAGES)
def test_every_public_name_is_there_and_no_other(name):
    package = importlib.import_module(name)
    assert all(getattr(package, each) for each in package.__all__)
    assert dir(package) == sorted(package.__all__)
    assert not hasattr(package, "nonesuch")


@pytest.mark.parametrize("module", RELEASED)
def test_what_the_released_docs_import_is_still_at_home(module):
    for name in RELEASED[module].split():
        assert getattr(importlib.import_module(module), name).__module__.startswith(module)


def test_the_whole_job_prints_nothing_and_leaves_the_loggers_alone(demo, tmp_path):
    command = [sys.executable, "-c", CHAIN, demo / "chips"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_packages_and_help_texts_load_no_heavy_library():
    modules = ", ".join(f"{name}.cli" for name in PACKAGES)
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "onnx", "onnxruntime", "matplotlib", "rich"} & set(loaded)


def test_help_lists_the_tables(cli):
    from sar_train.backbones import BACKBONES
    from sar_train.learning import LOSSES

    text = cli("sar-train", "--help").stdout
    assert all(name in text for name in (*BACKBONES, *LOSSES))


def test_an_option_is_named_as_its_reader_would_write_it(cli, model, tmp_path):
    import numpy as np

    from sar_runtime import Recognizer

    np.save(tmp_path / "db.npy", np.random.default_rng(0).normal(size=(64, 64)))
    (result,) = Recognizer(model).predict_files(tmp_path / "db.npy")
    assert result.error.endswith("say scale='db'")
    line = cli("sar-runtime", "infer", model, tmp_path, "--format=jsonl", code=1).stdout
    assert json.loads(line)["error"].endswith("say --scale db")


@pytest.mark.parametrize(
    "wrong", [{"epochs": 0}, {"device": "gpu"}, {"range_direction": "north"}, {"recipe": "mine"}]
)
def test_a_wrong_setting_is_refused_before_any_work(demo, tmp_path, wrong, caplog):
    from sar_train import train

    caplog.set_level(logging.INFO)
    with pytest.raises(SarError):
        train(demo / "chips", tmp_path / "model.pt", read=ReadOptions(), **wrong)
    assert not caplog.records
