"""From training to a scan, with two classes that differ only in the ratio between two bands."""

import io
import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from sar_export import export
from sar_runtime import Recognizer
from sar_train import train
from sar_train.simulator import KNOWN, UNKNOWN, simulate_chip

GAINS = {"first": (3, 1), "second": (1, 3)}
SIDE = 48
PLACES = (1, 1), (1, 3), (3, 2)
"""Of the targets, among a scene's 5×5 chips."""


def chip(name, rng, vehicle=KNOWN[0]):
    """Each band alone, at any gain, says nothing of the class. Nor does their sum."""
    aspect = rng.uniform(0, 2 * np.pi)
    bands = np.array([simulate_chip(vehicle, aspect, rng, SIDE) + 0.5 for _ in range(2)])
    gains = GAINS[name] / np.median(bands, (1, 2))
    return (bands * gains[:, None, None]).astype(np.float32)


def chips(name, count, seed):
    rng = np.random.default_rng([seed, *GAINS[name]])
    return np.array([chip(name, rng) * np.float32(rng.lognormal(0, 2)) for _ in range(count)])


def scene(name):
    rng = np.random.default_rng(5)
    vehicles = [[KNOWN[0] if (y, x) in PLACES else UNKNOWN[-1] for x in range(5)] for y in range(5)]
    return np.block([[chip(name, rng, vehicle) for vehicle in row] for row in vehicles])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bands")
    for name in GAINS:
        (folder / "train" / name).mkdir(parents=True)
        np.save(folder / "train" / name / "chips.npy", chips(name, 80, 0))
    (folder / "clutter").mkdir()
    np.save(folder / "clutter/empty.npy", np.random.default_rng(0).rayleigh(1, (2, 170, 170)))
    settings = {"crop": 32, "epochs": 20, "finder_steps": 80, "clutter": folder / "clutter"}
    train(folder / "train", folder / "model.pt", **settings)
    export(folder / "model.pt")
    return folder


@pytest.fixture(scope="module")
def recognizer(folder):
    with Recognizer(folder / "model.onnx") as recognizer:
        yield recognizer


def share(results, name):
    return np.mean([result.best_class == name for result in results])


@pytest.mark.parametrize(("name", "other"), [("first", "second"), ("second", "first")])
def test_the_ratio_alone_names_the_class(recognizer, name, other):
    test = chips(name, 20, 1)
    assert share(recognizer.predict_batch(test), name) >= 0.9
    assert share(recognizer.predict_batch(test[:, ::-1]), other) >= 0.9
    assert "takes 2" in recognizer.predict(test[0, 0]).error


def test_int8_keeps_the_ratio(folder):
    model = export(folder / "model.pt", folder / "int8.onnx", precision="int8", finder_steps=0)
    with Recognizer(model) as recognizer:
        for name in GAINS:
            assert share(recognizer.predict_batch(chips(name, 20, 1)), name) >= 0.9


def test_the_commands_take_both_bands(cli, folder, recognizer):
    model, test, stream = folder / "model.onnx", chips("second", 3, 1), io.BytesIO()
    np.save(stream, test[0])
    np.save(stream, test[1:])
    stdin = {"input": stream.getvalue(), "text": False}
    done = cli("sar-runtime", "infer", model, "--stdin", "npy", "--format", "jsonl", **stdin)
    scores = [json.loads(line)["score"] for line in done.stdout.splitlines()]
    expected = [result.score for result in recognizer.predict_batch(test)]
    assert scores == pytest.approx(expected, abs=1e-3)
    assert "2 bands" in cli("sar-runtime", "info", model).stdout


@pytest.mark.parametrize("name", GAINS)
def test_a_scan_finds_and_names_them_and_saves_both_bands(recognizer, name, tmp_path):
    pixels = scene(name)
    pixels[1, :20] = np.nan
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="minisblack", planarconfig="separate")
    outputs = {"save_chips": tmp_path / "saved", "picture": tmp_path / "scene.png"}
    found = list(recognizer.scan(tmp_path / "a.tif", objectness=0.01, **outputs))
    best = sorted(found, key=lambda target: target.objectness)[-len(PLACES) :]
    assert {(target.row // SIDE, target.column // SIDE) for target in best} == {*PLACES}
    assert share(best, name) == 1
    for target in best:
        assert recognizer.predict(target.chip_file).score == pytest.approx(target.score, abs=1e-3)
    assert Image.open(outputs["picture"]).width >= 5 * SIDE


def test_points_in_a_turned_scene_of_decibels(folder, tmp_path):
    pixels = 20 * np.log10(scene("second"))
    turned = np.rot90(pixels, -1, (1, 2)).repeat(2, 1).repeat(2, 2)
    (tmp_path / "at.csv").write_text("row,column\n143.5,335.5\n10,10\n")
    options = {"scale": "db", "zoom": 2, "range_direction": "right"}
    with Recognizer(folder / "model.onnx", **options) as recognizer:
        target, at_the_edge = recognizer.scan(turned, at=tmp_path / "at.csv", chips=True)
        best = max(recognizer.scan(turned, objectness=0.01), key=lambda each: each.objectness)
        (alone,) = recognizer.scan(turned[0])
    assert (target.best_class, best.best_class) == ("second", "second")
    assert at_the_edge.error or at_the_edge.chip.shape == target.chip.shape
    assert target.chip.shape == (2, 64, 64)
    assert "takes 2" in alone.error
