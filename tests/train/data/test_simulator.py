import csv
import math
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from sar_train.cli.data import main
from sar_train.simulated_scene import simulate_scene
from sar_train.simulator import KNOWN, UNKNOWN, Box, Vehicle, probe_chips, simulate_chip

SMALL = ["--train", "3", "--test", "2", "--unknown", "1"]


def simulate(folder, *arguments):
    return CliRunner().invoke(main, ["simulate", str(folder), *SMALL, *arguments])


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def mean_chip(vehicle, aspect):
    rng = np.random.default_rng(0)
    return np.mean([simulate_chip(vehicle, aspect, rng) for _ in range(12)], axis=0)


def test_the_command_writes_labelled_simulated_chips(cli, tmp_path):
    done = cli("sar-data", "simulate", tmp_path, *SMALL)
    assert "simulated chips: 15 train, 10 test, 4 unknown" in done.stderr
    assert "simulated" in (tmp_path / "SIMULATED.txt").read_text()
    for part, vehicles in {"train": KNOWN, "test": KNOWN, "unknown": UNKNOWN}.items():
        assert {p.name for p in (tmp_path / part).iterdir()} == {v.name for v in vehicles}
    chips = list(tmp_path.glob("*/sim_*/sim_*.png"))
    assert len({path.read_bytes() for path in chips}) == 29
    with Image.open(chips[0]) as image:
        assert (image.mode, image.size) == ("L", (96, 96))


def test_the_seed_decides_the_chips(tmp_path):
    for name, seed in (("a", "0"), ("b", "0"), ("c", "1")):
        simulate(tmp_path / name, "--seed", seed)
    a, b, c = (contents(tmp_path / name) for name in "abc")
    assert a == b
    assert not set(a.values()) & set(c.values())


def test_running_again_completes_the_folder(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    simulate(tmp_path)
    whole = contents(tmp_path)
    next(tmp_path.rglob("*.png")).unlink()
    assert simulate(tmp_path).exit_code == 0
    assert contents(tmp_path) == whole


@pytest.mark.parametrize(
    "name",
    [
        "SIMULATED.txt",
        "train/T72/real.png",
        "test/sim_tank/sim_tank_0000.png",
        "unknown",
        "scenes/mine.tif",
        "scenes.csv",
    ],
)
def test_a_users_file_stops_the_run_before_it_writes(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    done = simulate(tmp_path)
    assert done.exit_code == 2
    assert "choose a new folder" in done.stderr
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_another_seed_never_mixes_with_an_earlier_run(tmp_path):
    simulate(tmp_path)
    before = contents(tmp_path)
    assert simulate(tmp_path, "--seed", "1").exit_code == 2
    assert contents(tmp_path) == before


@pytest.mark.parametrize("aspect", [0, 1, math.pi / 2, 4])
def test_the_shadow_falls_toward_the_top(aspect):
    chip = mean_chip(Vehicle("block", (Box(0, 0, 3, 3, 0, 2),)), aspect)
    shadow, target, clutter = (chip[row : row + 8, 44:52].mean() for row in (20, 48, 75))
    assert 2 * shadow < clutter < target / 3


def test_a_raised_part_lays_over_toward_the_radar():
    def row(height):
        part = Box(0, 0, 1, 1, height, height + 0.1)
        return np.nonzero(mean_chip(Vehicle("part", (part,)), 0) > 120)[0].mean()

    assert row(7) - row(0) == pytest.approx(7 * math.tan(math.radians(16)) / 0.2, abs=1.5)


def test_the_vehicle_turns_with_its_aspect():
    truck = next(vehicle for vehicle in KNOWN if vehicle.name == "sim_truck")
    ahead, abeam = (np.ptp(np.nonzero(mean_chip(truck, a) > 120), axis=1) for a in (0, math.pi / 2))
    assert ahead[0] > 35 > 20 > ahead[1]
    assert abeam[1] > 35 > 20 > abeam[0]


def test_clutter_is_correlated_rayleigh_speckle():
    chip = simulate_chip(Vehicle("empty", ()), 0, np.random.default_rng(0)).astype(float)
    assert chip.std() / chip.mean() == pytest.approx(math.sqrt(4 / math.pi - 1), abs=0.03)
    near, far = (np.corrcoef(chip[k:].ravel(), chip[:-k].ravel())[0, 1] for k in (1, 5))
    assert near > 0.25 > 0.05 > abs(far)


@pytest.mark.parametrize("size", [8, 9, 64, 225])
def test_probe_chips_are_varied_and_repeat(size):
    chips = probe_chips(12, size)
    assert (chips.shape, chips.dtype) == ((12, size, size), np.uint8)
    assert len({chip.tobytes() for chip in chips}) == 12
    assert chips.std(axis=(1, 2)).min() > 5
    assert np.array_equal(chips, probe_chips(12, size))


def test_a_folder_without_scenes_gains_them(tmp_path):
    simulate(tmp_path)
    whole = contents(tmp_path)
    shutil.rmtree(tmp_path / "scenes")
    (tmp_path / "scenes.csv").unlink()
    assert simulate(tmp_path).exit_code == 0
    assert contents(tmp_path) == whole


def test_the_truth_marks_bright_vehicles_with_their_shadows_above(tmp_path):
    simulate(tmp_path)
    with (tmp_path / "scenes.csv").open() as file:
        truth = list(csv.DictReader(file))
    scenes = {path.name: np.array(Image.open(path)) for path in (tmp_path / "scenes").iterdir()}
    assert {row["scene"] for row in truth} == set(scenes)
    assert {row["class"] for row in truth} == {v.name for v in KNOWN + UNKNOWN if v.parts}
    places = [(scenes[row["scene"]], int(row["row"]), int(row["column"])) for row in truth]
    mean = np.mean([scene[y - 48 : y + 48, x - 48 : x + 48] for scene, y, x in places], axis=0)
    shadow, target, clutter = (mean[row : row + 8, 44:52].mean() for row in (22, 46, 84))
    assert 1.3 * shadow < clutter < target / 2


@pytest.mark.parametrize("seed", range(3))
def test_a_scene_has_trees_and_shadows_and_its_vehicles_stand_apart(seed):
    pixels, vehicles = simulate_scene(np.random.default_rng(seed))
    places = np.array([(each.row, each.column) for each in vehicles])
    apart = np.abs(places[:, None] - places).max(axis=2)
    assert len(vehicles) == 13
    assert apart[np.triu_indices(len(places), 1)].min() >= 64
    ground = pixels.astype(float)
    for row, column in places:
        ground[row - 48 : row + 48, column - 48 : column + 48] = np.nan
    levels = ground.reshape(-1, 8, ground.shape[1] // 8, 8).mean(axis=(1, 3))
    dark, usual, bright = np.nanquantile(levels, [0.02, 0.5, 0.99])
    assert 2 * dark < usual < bright / 1.8
