"""sar-runtime scan: its formats, its inputs, and the files that it writes."""

import csv
import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sar_runtime.description import ChipSpec
from sar_runtime.scenes.features import IN_PIXELS
from sar_runtime.scenes.formats import PLACE
from sar_runtime.streams.writers import FIELDS

JSON = "--format", "jsonl"


@pytest.fixture
def file(scene, tmp_path):
    (tmp_path / "scenes").mkdir()
    Image.fromarray(scene()).save(path := tmp_path / "scenes/one.png")
    return path


@pytest.fixture
def mapped(scene, tmp_path):
    """Its pixels are a millionth of a degree, from 10° east and 50° north."""
    rasterio = pytest.importorskip("rasterio")
    path, grid = tmp_path / "mapped.tif", rasterio.Affine(1e-6, 0, 10, 0, -1e-6, 50)
    with rasterio.open(path, "w", "GTiff", 460, 400, 1, "EPSG:4326", grid, "uint16") as tiff:
        tiff.write(scene(), 1)
    return path


def places(done):
    return [(round(row["row"]), round(row["column"])) for row in done.rows()]


def polygon(path, west, south, east, north, note=""):
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    shape = json.dumps({"type": "Polygon", "coordinates": [ring]})
    path.write_text("{" + note + shape[1:])
    return path


def test_every_format_has_the_same_targets(run, scanning, file, mapped):
    command = "scan", scanning, file, file.with_name("missing.png"), mapped
    rows = run(*command, *JSON, code=1).rows()
    assert [row["decision"] for row in rows] == ["known"] * 3 + ["invalid"] + ["known"] * 3
    assert [row["longitude"] for row in rows[:4]] == [None] * 4
    assert rows[4]["longitude"] == pytest.approx(10 + 70.5e-6, abs=3e-7)
    assert rows[4]["latitude"] == pytest.approx(50 - 60.5e-6, abs=3e-7)
    table = list(csv.DictReader(io.StringIO(run(*command, "--format", "csv", code=1).out)))
    assert tuple(table[0]) == (*FIELDS[:-1], *PLACE, "candidates")
    assert [line["row"] for line in table] == [str(row["row"] or "") for row in rows]
    features = json.loads(run(*command, "--format", "geojson", code=1).out)["features"]
    assert [feature["properties"] for feature in features] == rows
    assert [feature["geometry"] is None for feature in features] == [True] * 4 + [False] * 3
    done = run(*command, code=1)
    assert done.out.splitlines()[1].split()[6:8] == ["60.0", "70.0"]
    assert "3 scenes, 0.4 Mpixel; 7 results: 6 known, 0 unknown, 1 invalid" in done.err


def test_standard_input(run, scanning, file, scene):
    expected = places(run("scan", scanning, file, *JSON))
    assert places(run("scan", scanning, "-", *JSON, stdin=f"{file}\n")) == expected
    stream = io.BytesIO()
    for array in (scene(), np.zeros(3), scene(shape=(400, 1100))):
        np.save(stream, array)
    done = run("scan", scanning, "--stdin", "npy", *JSON, stdin=stream.getvalue(), code=1)
    assert [row["sequence"] for row in done.rows()] == [0, 0, 0, 1, 2, 2, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="watching needs Linux")
def test_a_watch_resumes_and_ends_its_collection(scanning, file, scene, tmp_path):
    def watch(*more):
        program = Path(sys.executable).with_name("sar-runtime")
        options = "--watch", file.parent, "--state", tmp_path / "state", "--format", "geojson"
        command = list(map(str, (program, "scan", scanning, *options, *more)))
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                text = "".join(process.stdout.readline() for _ in range(4))
            finally:
                process.send_signal(signal.SIGTERM)
            text += process.stdout.read()
        return [Path(each["properties"]["path"]).name for each in json.loads(text)["features"]]

    assert watch() == ["one.png"] * 3
    Image.fromarray(scene()).save(second := file.with_name("two.png"))
    assert watch() == ["two.png"] * 3
    second.unlink()
    assert watch("--objectness", 0.6) == ["one.png"] * 3


def test_masks(run, scan, scanning, file, mapped, tmp_path):
    pixels = polygon(tmp_path / "pixels.json", -9, -9, 999, 280, IN_PIXELS + ",")
    assert places(run("scan", scanning, file, "--mask", pixels, *JSON)) == [(330, 225)]
    scan(file, mask=pixels, on_scene=(summaries := []).append)
    assert summaries[0].pixels == pytest.approx(120 * 460, rel=0.1)
    degrees = polygon(tmp_path / "land.json", 10.0001, 49, 11, 51)
    assert places(run("scan", scanning, mapped, "--mask", degrees, *JSON)) == [(60, 70)]
    assert "no georeferencing" in run("scan", scanning, file, "--mask", degrees, code=1).out
    everything = polygon(tmp_path / "all.json", 9, 49, 11, 51)
    assert run("scan", scanning, mapped, "--mask", everything, *JSON).rows() == []


def test_points_need_no_finder_and_repeat_a_scan(run, scanning, tiny, file, tmp_path):
    found = run("scan", scanning, file, *JSON).rows()
    points = tmp_path / "points.csv"
    points.write_text(run("scan", scanning, file, "--format", "csv").out)
    again = run("scan", tiny, file, "--at", points, *JSON).rows()
    assert again == [row | {"objectness": None, "model": again[0]["model"]} for row in found]
    points.write_text("scene,row,column\none,300,20\none,900,20\none,1,200\nother,5,5\n")
    done = run("scan", tiny, file, "--at", points, *JSON, "--picture", tmp_path / "a.png", code=1)
    assert places(done) == [(300, 20), (900, 20), (1, 200)]
    assert "line 3 lies outside" in done.rows()[1]["error"]
    assert "not scanned: other" in done.err
    assert (tmp_path / "a.png").exists()


@pytest.mark.parametrize(
    ("spec", "change", "options"),
    [
        (ChipSpec(16), lambda a: a, ""),
        (ChipSpec(16), lambda a: 20 * np.log10(a), "--scale db --range-direction 20 --zoom 0.8"),
        (
            ChipSpec(16, "crop", "power", (0.2, 0.25), range_direction=70.0, mirrored=True, band=2),
            lambda a: np.dstack([a, a**2.0]),
            "--pixel-spacing 0.2 --not-mirrored",
        ),
        (ChipSpec(16, eight_bit=True), np.uint8, "--range-direction 20"),
        (ChipSpec(16, "resize", pixel_spacing=0.2), lambda a: a, "--range-direction down"),
    ],
)
def test_saved_chips_give_the_same_answers(
    run, make_scanning, scene, tmp_path, spec, change, options
):
    model, folder = make_scanning(chip=spec), tmp_path / "chips"
    np.save(path := tmp_path / "scene.npy", change(scene([(60, 70), (223, 300), (390, 100)])))
    command = "scan", model, path, "--save-chips", folder, *options.split(), *JSON
    rows = run(*command).rows()
    assert len(rows) == 3
    assert run(*command).rows() == rows
    judged = run("infer", model, folder, *JSON)
    assert {row["path"]: (row["decision"], row["score"]) for row in judged.rows()} == {
        row["chip_file"]: (row["decision"], pytest.approx(row["score"])) for row in rows
    }
    assert "warning" not in judged.err


def test_a_chip_that_was_moved_is_not_saved_again(run, scanning, file, tmp_path):
    command = "scan", scanning, file, "--save-chips", tmp_path / "chips", *JSON
    count = len(run(*command).rows())
    (tmp_path / "chips/known").rename(tmp_path / "chips/sorted")
    assert all(Path(row["chip_file"]).exists() for row in run(*command).rows())
    assert len(list((tmp_path / "chips").rglob("*.tif"))) == count


def test_saved_chips_keep_clear_of_other_files(run, scanning, file, tmp_path):
    inside = run("scan", scanning, file.parent, "--save-chips", file.parent / "chips", code=2)
    assert "would be scanned too" in inside.err
    assert "not a chip that" in run("scan", scanning, file, "--save-chips", tmp_path, code=2).err
    assert list(tmp_path.rglob("*")) == [file.parent, file]
    command = "scan", scanning, file, "--save-chips", tmp_path / "chips"
    saved = Path(run(*command, *JSON).rows()[0]["chip_file"])
    assert saved.parent.parent == tmp_path / "chips/known"
    saved.write_bytes(b"edited")
    assert "was changed" in run(*command, code=2).err
    assert saved.read_bytes() == b"edited"


def test_a_picture_replaces_only_a_picture(run, scanning, file, tmp_path):
    for _ in range(2):
        run("scan", scanning, file, "--picture", tmp_path / "marked.png")
    with Image.open(tmp_path / "marked.png") as image:
        colours = np.asarray(image.convert("RGB"), int)
    assert np.ptp(colours[45:75, 55:85], axis=2).max() > 100
    assert np.ptp(colours[120:180, :200], axis=2).max() < 30
    before = file.read_bytes()
    for source in (file, file.parent):
        assert "replace the input" in run("scan", scanning, source, "--picture", file, code=2).err
    assert file.read_bytes() == before
    two = run("scan", scanning, file, file, "--picture", tmp_path / "b.png", code=2)
    assert "one scene" in two.err


def test_a_model_without_a_finder_is_refused(run, tiny, file):
    done = run("scan", tiny, file, "--format", "geojson", code=2)
    assert (done.out, "cannot scan scenes" in done.err) == ("", True)


def test_infer_does_not_import_the_scanner(tiny, png, tmp_path):
    program = Path(sys.executable).with_name("sar-runtime")
    command = sys.executable, "-X", "importtime", program, "infer", tiny, png(tmp_path / "a.png")
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "sar_runtime.streams" in imports
    assert "sar_runtime.scenes" not in imports
