"""A tiny real ONNX model that reads its answers from a chip's first pixels, so tests set them."""

import itertools

import numpy as np
import pytest
from click.testing import CliRunner
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from sar_calib.cli import main
from sar_calib.stamp import stamp
from sar_runtime.description import ChipSpec, Description
from sar_runtime.model.threshold import Threshold
from sar_runtime.model.unknowns import UnknownScores

COLUMNS = {"summary": [0, 1, 2, 3, 4], "score": 3, "other": 5, "block_norms": [5, 3]}
OUTPUTS = (*COLUMNS, "logits")


@pytest.fixture
def make_model(tmp_path):
    """The threshold is 100. Pixel 2 becomes 1 / feature_norm, so 0 there gives no finite answer.

    The logits fall by the `other` score with each step from the best class.
    """

    def make(name="model.onnx", classes=("a", "b"), **fields):
        scale, power = np.ones((2, 64), np.float32)
        scale[[1, 4]], power[2] = 1 / 100, -1
        constants = {"scale": scale, "power": power} | {f"{k}_at": v for k, v in COLUMNS.items()}
        constants |= {"best_at": [0], "gap_at": [5], "k": -np.arange(len(classes), dtype="f")}
        if fields.get("evidential") is False:
            constants["summary_at"] = COLUMNS["summary"][:-1]
        nodes = [
            helper.make_node("Flatten", ["chip"], ["flat"]),
            helper.make_node("Mul", ["flat", "scale"], ["scaled"]),
            helper.make_node("Pow", ["scaled", "power"], ["row"]),
            *(helper.make_node("Gather", ["row", f"{k}_at"], [k], axis=1) for k in COLUMNS),
            *(helper.make_node("Gather", ["row", f"{k}_at"], [k], axis=1) for k in ("best", "gap")),
            helper.make_node("Add", ["best", "k"], ["offset"]),
            helper.make_node("Abs", ["offset"], ["steps"]),
            helper.make_node("Mul", ["steps", "gap"], ["below"]),
            helper.make_node("Neg", ["below"], ["logits"]),
        ]
        graph = helper.make_graph(
            nodes,
            "pixels",
            [helper.make_tensor_value_info("chip", TensorProto.FLOAT, ["N", 1, 8, 8])],
            [helper.make_tensor_value_info(k, TensorProto.FLOAT, None) for k in OUTPUTS],
            [numpy_helper.from_array(np.array(v), k) for k, v in constants.items()],
        )
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
        defaults = {
            "chip": ChipSpec(8),
            "recipe": "default",
            "arch": "pixels",
            "loss": "umse",
            "evidential": True,
            "block": "first",
            "norm_ratios": {"first": 1.5, "last": 1.25},
            "score": "main",
            "threshold": Threshold.calibrate(range(96, 195)),
            "scores": {"main": "score", "other": "other"},
            "outputs": OUTPUTS,
            "unknowns": UnknownScores.of([-2, -1], [50, 90, 110, 120], 100),
        }
        description = Description(classes, **defaults | fields)
        (tmp_path / name).write_bytes(stamp(model.SerializeToString(), description).content)
        return tmp_path / name

    return make


@pytest.fixture
def put(tmp_path):
    """Write one chip into a folder for each score. No two chips are the same."""
    numbers = itertools.count()

    def write(folder, scores, best=0, *, other=1, norm=1, uncertainty=10, level=50):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for score, number in zip(scores, numbers, strict=False):
            pixels = np.full(64, level, np.uint8)
            pixels[:8] = best, 90, norm, score, uncertainty, other, *divmod(number, 256)
            Image.fromarray(pixels.reshape(8, 8)).save(tmp_path / folder / f"{number:04}.png")
        return tmp_path / folder

    return write


@pytest.fixture
def calib(tmp_path, monkeypatch):
    """Run sar-calib in this process, in the test's folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == code, done.stderr
        return done

    return run


@pytest.fixture
def sets(make_model, put):
    """Arguments for six known chips (one wrong and kept, one wrong and rejected) and two sets."""
    put("known/a", [100, 150, 160])
    put("known/a", [140], best=1)
    put("known/b", [170], best=1)
    put("known/b", [99])
    put("near/m1", [100, 200], best=1, other=9)
    put("near/m2", [10, 20], other=9)
    put("far", [5], other=9, level=200)
    return make_model(), "--known", "known", "--unknown", "near", "--unknown", "far"
