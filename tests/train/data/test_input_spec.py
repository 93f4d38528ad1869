"""Training finds out what its files are, and the model remembers it."""

import numpy as np
import pytest
from PIL import Image

from sar_export import export
from sar_runtime import ReadOptions, Recognizer
from sar_runtime.description import ChipSpec
from sar_train import train
from sar_train.data.input_spec import describe_input
from sar_train.data.sample import Sample


@pytest.fixture
def describe(small):
    """Save each chip again after `change(image, number)`, and describe the folder."""

    def run(change, **options):
        paths = sorted(small.glob("*/*"))
        for number, path in enumerate(paths):
            change(Image.open(path), number).save(path)
        return describe_input(
            ChipSpec(64), Sample({"a": list(map(str, paths))}), ReadOptions(**options)
        )

    return run


@pytest.mark.parametrize("degrees", [0, 90, 180, 270, 40, 215])
def test_the_shadows_give_the_range_direction(describe, degrees, caplog):
    spec = describe(lambda image, _: image.rotate(-degrees))
    assert spec.range_direction == pytest.approx(degrees, abs=6 * bool(degrees % 90))
    assert "from the chips' shadows" in caplog.text


@pytest.mark.parametrize("step", [37, 90])
def test_shadows_that_fall_several_ways_give_none(describe, step):
    spec = describe(lambda image, number: image.rotate(number * step % (360 if step < 90 else 180)))
    assert spec.range_direction == "unknown"


def test_chips_without_shadows_give_none(describe):
    spec = describe(lambda image, _: image.point(lambda level: max(level, 60)))
    assert spec.range_direction == "unknown"


def test_options_beat_the_shadows(describe):
    spec = describe(lambda image, _: image, range_direction="left", pixel_spacing="1,2")
    assert (spec.range_direction, spec.pixel_spacing) == (270, (1, 2))


def test_raw_mstar_states_its_own(real_data):
    paths = [
        str(p) for p in (real_data / "formats/phoenix").iterdir() if "jp" not in p.suffix.lower()
    ]
    spec = describe_input(ChipSpec(64), Sample({"a": paths}), ReadOptions())
    assert (spec.range_direction, spec.pixel_spacing) == (0, 0.202)


def test_nothing_that_training_was_told_is_told_again(small, tmp_path):
    for path in sorted(small.glob("*/*")):
        power = np.asarray(Image.open(path).rotate(-30), float) ** 2
        np.save(path.with_suffix(".npy"), np.stack([power.T, power]))
        path.unlink()
    read = ReadOptions("power", 2, range_direction=30, mirrored=True, pixel_spacing=0.3)
    train(small, tmp_path / "model.pt", epochs=1, loss="ce", read=read)
    model = export(tmp_path / "model.pt", score="energy")  # which finds its chips again
    plain, told = (Recognizer(model, **options) for options in ({}, vars(read)))
    results = list(plain.predict_files(small))
    assert results == list(told.predict_files(small))
    assert len(results) == 72
    assert {result.error for result in results} == {None}
    assert "10 m" in Recognizer(model, pixel_spacing=10).predict(power).error


@pytest.mark.parametrize("follows_the_radar", [False, True])
def test_turned_grids_count_in_the_view_where_their_shadows_agree(small, follows_the_radar):
    rasterio = pytest.importorskip("rasterio")
    for number, path in enumerate(sorted(small.glob("*/*"))):
        turn = 30 * (number % 2)
        pixels = np.asarray(Image.open(path).rotate(0 if follows_the_radar else -turn))
        grid = rasterio.Affine(0.2, 0, 5e5, 0, -0.2, 4e6) * rasterio.Affine.rotation(-turn)
        with rasterio.open(
            path.with_suffix(".tif"), "w", "GTiff", 96, 96, 1, "EPSG:32633", grid, "uint8"
        ) as file:
            file.write(pixels, 1)
    spec = describe_input(
        ChipSpec(64), Sample({"a": list(map(str, small.glob("*/*.tif")))}), ReadOptions()
    )
    assert (spec.range_direction, spec.pixel_spacing) == (0, 0.2)
    assert spec.north_up != follows_the_radar
