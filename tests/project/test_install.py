"""The project as users install it: outside the checkout, into a new environment."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.full


@pytest.fixture(params=["wheel", "git"])
def source(request, tmp_path):
    if request.param == "git":
        return f"git+file://localhost{ROOT}"  # pip 23 wants a host in a named requirement
    subprocess.run([sys.executable, "-m", "build", "-o", tmp_path / "dist", ROOT], check=True)
    return next((tmp_path / "dist").glob("*.whl")).as_uri()


def test_plain_runs_a_model_and_train_runs_the_chain(source, demo, model, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    subprocess.run([sys.executable, "-m", "venv", home / "env"], check=True)

    def run(command, *arguments, code=0):
        line = [home / "env/bin" / command, *arguments]
        done = subprocess.run(line, cwd=home, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done

    def assert_mostly_known(model, chips):
        lines = run("sar-runtime", "infer", model, chips, "--format", "jsonl").stdout.splitlines()
        decisions = [json.loads(line)["decision"] for line in lines]
        assert len(decisions) == 200
        assert decisions.count("known") > 150

    run("pip", "install", f"sar-edge @ {source}")
    run("python", "-c", "import torch", code=1)
    assert_mostly_known(model, demo / "chips/test")
    assert "'train' extra" in run("sar-train", demo / "chips/train", code=2).stderr

    run("pip", "install", "--no-compile", f"sar-edge[train] @ {source}")
    run("sar-data", "simulate", "chips")
    run("sar-train", "chips/train", "--epochs", "15")
    run("sar-export", "model.pt")
    assert_mostly_known("model.onnx", "chips/test")
    folders = ["--known", "chips/test", "--unknown", "chips/unknown"]
    run("sar-calib", "evaluate", "model.onnx", *folders, "--report", "report.html")
    assert "NormRatio" in (home / "report.html").read_text()
    subprocess.run(["rm", "-r", home / "env"], check=True)  # several gigabytes
