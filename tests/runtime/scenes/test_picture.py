import io
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from sar_runtime.errors import SarError
from sar_runtime.scenes.overview import Overview
from sar_runtime.scenes.picture import PICTURE, Picture
from sar_runtime.scenes.target import Target
from sar_runtime.writing.outputs import Output

BLUE, ORANGE = (86, 200, 255), (255, 176, 0)


def speckle(shape=(500, 600)):
    return np.random.default_rng(0).rayleigh(30, shape).astype(np.float32)


def drawn(scene, targets=(), **options):
    picture = Picture(scene.shape[:2], **options)
    picture.add(0, 0, scene)
    return np.asarray(Image.open(io.BytesIO(picture.png(targets))).convert("RGB"))


def at(decision, row, column, name="T72"):
    return Target(decision, "m", name, row=row, column=column)


def greys(scene, side=100, size=None):
    overview, size = Overview(scene.shape[:2], side), size or max(scene.shape)
    for top in range(0, scene.shape[0], size):
        for left in range(0, scene.shape[1], size):
            overview.add(top, left, scene[top : top + size, left : left + size])
    return overview.greys().astype(int)


@pytest.mark.parametrize("size", [4, 47, 128])
def test_windows_of_any_size_give_the_mean_of_each_block(size):
    scene = speckle((120, 180))
    means = scene.reshape(20, 6, 30, 6).mean((1, 3))
    assert np.abs(greys(scene, 30, size) - greys(means)).max() <= 1


def test_overlap_and_a_ragged_edge_leave_no_seam():
    scene = speckle((17, 17)).repeat(6, 0).repeat(6, 1)[:100, :100]
    overview = Overview(scene.shape, 17)
    overview.add(0, 0, scene[:, :65])
    overview.add(0, 40, scene[:, 40:])
    assert np.abs(overview.greys() - greys(scene[::6, ::6])).max() <= 1


@pytest.mark.parametrize(
    "stored",
    [
        lambda a: a * 1e-6,
        lambda a: a.astype(np.uint8),
        lambda a: a**2,
        lambda a: 20 * np.log10(a) - 60,
        lambda a: a * np.exp(1j * a),
        lambda a: np.dstack([a, 0 * a]),
    ],
)
def test_any_scale_shows_shadow_ground_and_target(stored):
    scene = speckle()
    scene[:60] *= 0.2
    scene[300:312, 300:312] = 250
    shown = greys(stored(scene))
    assert np.median(shown[:10]) < 40
    assert 60 < np.median(shown[10:]) < 130
    assert shown[50, 50] == 255


@pytest.mark.parametrize("gap", [np.nan, 0, np.ma.masked])
def test_no_data_is_black_and_leaves_the_rest_alone(gap):
    scene = np.ma.array(speckle())
    rest = greys(scene[:, 420:].data, 84)
    scene[:, :420] = gap
    shown = greys(scene)
    assert not shown[:, :70].any()
    assert np.abs(shown[:, 70:] - rest).max() <= 1


def test_memory_does_not_follow_the_scene():
    window = speckle((512, 512))
    tracemalloc.start()
    picture = Picture((200_000, 300_000))
    picture.add(199_488, 299_488, window)
    png = picture.png([])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert max(Image.open(io.BytesIO(png)).size) <= 1600


@pytest.mark.parametrize(("side", "scale"), [(600, 1), (1200, 0.5)])
def test_marks_are_where_the_targets_are(side, scale):
    targets = [at("known", 100, 400, None), at("unknown", 300, 150), Target("invalid", "m")]
    shown = drawn(speckle((side, side)), targets, max_side=600)
    for colour, target in zip((BLUE, ORANGE), targets, strict=False):
        marked = np.argwhere((shown[:600] == colour).all(2))
        middle = (marked.min(0) + marked.max(0)) / 2
        np.testing.assert_allclose(middle, (target.row * scale, target.column * scale), atol=1)
        assert np.ptp(marked, axis=0).tolist() == [64 * scale] * 2
        assert (shown[600:] == colour).all(2).any(), "the legend"


def test_only_known_targets_are_named_also_in_a_corner():
    def differ(decision):
        first, second = (drawn(speckle(), [at(decision, 2, 597, n)]) for n in ("T72", "B\n\udcff"))
        return (first != second).any()

    assert differ("known")
    assert not differ("unknown")


@pytest.mark.parametrize("scene", [np.zeros((1, 1)), np.full((3, 5000), np.nan), np.ones((64, 9))])
def test_an_odd_scene_still_has_its_legend(scene):
    shown = drawn(scene, [at("known", 0, 0), at("invalid", -50, 1e6), at("invalid", 0, 0)])
    assert (shown[-30:] == ORANGE).all(2).any()


def test_it_replaces_its_own_picture_and_no_other(tmp_path):
    path, png = tmp_path / "a.png", Picture((10, 10)).png([])
    path.write_bytes(Picture((20, 30)).png([]))
    Output(path, PICTURE).write(png)
    assert path.read_bytes() == png
    Image.open(io.BytesIO(png)).save(path)
    with pytest.raises(SarError, match="not a picture of a scan"):
        Output(path, PICTURE)
