"""The model here rejects every chip, so that nothing hangs on how its training came out."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from sar_calib import review
from sar_calib.reviewing import page
from sar_calib.stamp import stamp
from sar_runtime import Recognizer, SarError
from sar_runtime.model.file import ModelFile


def with_threshold(model, value, path):
    file = ModelFile.open(model)
    threshold = replace(file.description.threshold, value=value)
    sets = file.description.class_sets
    sets = sets and replace(sets, margin=1.0)  # so that a decision needs the logits
    changed = replace(file.description, threshold=threshold, class_sets=sets)
    path.write_bytes(stamp(file.content, changed).content)
    return path


@pytest.fixture(scope="module")
def strict(model, tmp_path_factory):
    return with_threshold(model, 1e9, tmp_path_factory.mktemp("strict") / "model.onnx")


@pytest.fixture
def pixels(demo):
    return [np.asarray(Image.open(p)) for p in sorted(demo.glob("chips/test/*/*00[0-3].png"))[:12]]


@pytest.fixture
def field(pixels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("field").mkdir()
    for number, chip in enumerate(pixels):
        Image.fromarray(chip).save(f"field/{number}.png")
    return Path("field")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def chips_of(result):
    return [chip for group in result.groups for chip in group.chips]


def assert_copies_read_alike(model, result):
    with Recognizer(model) as recognizer:
        for chip in chips_of(result):
            assert recognizer.predict(chip.copy).score == pytest.approx(chip.score, abs=1e-3)


def test_the_command_copies_groups_and_lists_invalid_chips(calib, strict, field):
    (field / "<b>\x1b.png").write_bytes(b"no picture")
    shutil.copy(field / "0.png", field / "again.png")
    (field / "1.png").rename(field / "<script>.png")
    before = contents(field)
    done = calib("review", strict, field, "-o", "my review", "--groups", 3, code=1)
    assert "12 unknown chips in 3 groups" in done.stdout
    assert "exact copies: 1 chip" in done.stdout
    assert done.stderr.endswith("sar-train 'my review' --from model.pt -o taught.pt\n")
    assert contents(field) == before
    copies = [path.read_bytes() for path in Path("my review").glob("group-0[123]/*")]
    assert sorted(copies) == sorted(set(before.values()) - {b"no picture"})
    text = Path("my review/index.html").read_text("utf-8")
    assert text.count("<figure") == 12
    assert "&lt;b&gt;\\x1b.png" in text
    assert not any(markup in text for markup in ("<script", "http:", "https:", "\x1b"))


def test_names_that_collide_stay_apart_with_their_side_files(strict, field, pixels):
    for folder, name, chip in zip("abc", ("chip", "CHIP", "chip-2"), pixels, strict=False):
        Path("in", folder).mkdir(parents=True)
        chip.tofile(f"in/{folder}/{name}.img")
        Path(f"in/{folder}/{name}.hdr").write_text(
            f"ENVI\nsamples = {chip.shape[1]}\nlines = {len(chip)}\nbands = 1\ndata type = 1\n"
        )
    result = review(strict, "in", "out")
    assert len({path.name.lower() for path in Path("out").glob("group-*/*")}) == 6
    assert len(chips_of(result)) == 3
    assert_copies_read_alike(strict, result)


def test_stacks_and_chips_that_need_options_are_written_to_need_none(strict, field, pixels):
    np.save("stack.npy", np.array(pixels[:3])[:, ::-1, ::-1])
    tifffile.imwrite("one.tif", pixels[3][::-1, ::-1])
    result = review(strict, ["stack.npy", "one.tif"], "out", range_direction="down")
    names = sorted(Path(chip.copy).name for chip in chips_of(result))
    assert names == ["one.tif", "stack_0.tif", "stack_1.tif", "stack_2.tif"]
    assert tifffile.imread(chips_of(result)[0].copy).shape == (128, 128)
    assert_copies_read_alike(strict, result)


def test_a_second_run_replaces_only_what_is_untouched(strict, field):
    first = review(strict, field, "out", 5).groups
    first[0].folder.rename("out/tank")
    (first[1].folder / ".notes").write_text("mine")
    Path(first[2].chips[0].file).unlink()
    (first[3].folder / ".DS_Store").touch()
    kept = [Path("out/group-02"), Path("out/group-03"), Path("out/tank")]
    before = list(map(contents, kept))
    second = review(strict, field, "out", 2)
    assert (second.kept, list(map(contents, kept))) == (kept, before)
    assert [group.folder.name for group in second.groups] == ["group-01", "group-04"]
    assert second.settled == sum(len(group.chips) for group in first[:3]) - 1
    assert len(list(Path("out").rglob("*.png"))) == 12
    assert not Path("out/group-05").exists()
    assert review(strict, field, "out").kept == kept


def test_a_failure_leaves_the_earlier_review(strict, field, monkeypatch):
    review(strict, field, "out", 2)
    before = contents("out")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(page.Page, "draw", interrupt)
    with pytest.raises(KeyboardInterrupt):
        review(strict, field, "out", 3)
    assert contents("out") == before


@pytest.mark.parametrize(
    ("inputs", "output", "groups", "message"),
    [
        ("field", "field/out", None, "would be reviewed too"),
        ("out/group-01", "out", None, "holds the input"),
        ("field", "mine", None, "and no review"),
        ("field", "site", None, "not a review's page"),
        ("field", "field/0.png", None, "reviewed too"),
        ("field", "mine/notes.txt", None, "cannot make the folder"),
        ("absent", "out", None, "does not exist"),
        ("mine", "out", None, "no chips"),
        ("mine/notes.txt", "out", None, "no valid chip"),
        ("field", "out", 0, "from 1 to 99"),
    ],
)
def test_wrong_usage_loses_nothing(strict, field, inputs, output, groups, message):
    review(strict, field / "0.png", "out")
    for name in ("mine/notes.txt", "site/index.html"):
        Path(name).parent.mkdir()
        Path(name).write_text("mine")
    before = contents(".")
    with pytest.raises(SarError, match=message):
        review(strict, inputs, output, groups)
    assert contents(".") == before


def test_known_chips_are_only_counted(calib, model, field):
    done = calib("review", with_threshold(model, -1e9, Path("lax.onnx")), field, "-o", "out")
    assert done.stdout == "No chip is unknown. The model knows 12 chips.\n"
    assert not list(Path("out").glob("group*"))


def test_a_page_has_a_limit_and_says_what_it_leaves_out(strict, field, monkeypatch):
    monkeypatch.setattr(page, "THUMBNAILS", 5)
    text = review(strict, field, "out", 1).page.read_text("utf-8")
    assert text.count("<figure") == 5
    assert "another 7" in text


def test_a_model_of_format_1_works_with_a_warning(field):
    released = Path(__file__).parents[2] / "released/format-1/fp32.onnx"
    result = review(with_threshold(released, 1e9, Path("old.onnx")), field, "out")
    assert {chip.reasons for chip in chips_of(result)} == {("low combined score",)}
    assert len(chips_of(result)) == 12
    assert "no output `embedding`" in result.warnings[0]


def test_the_graph_gives_the_factors_of_its_score(model, pixels):
    with Recognizer(model) as recognizer:
        got = recognizer.run(pixels, ["score", "prototype_distance", "alpha", "feature_norm"])
        typical = recognizer.description.typical
    product = (got["alpha"].max(1) * got["feature_norm"]) ** 0.25 / got["prototype_distance"]
    assert np.log(product) == pytest.approx(got["score"], abs=1e-3)
    assert set(typical) == {"prototype_distance", "evidence", "feature_norm"}
    assert all(0 < low <= median <= high for low, median, high in typical.values())
