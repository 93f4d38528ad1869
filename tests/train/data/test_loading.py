import shutil
from dataclasses import replace

import pytest
import torch
from PIL import Image

from sar_calib.fit.chip_set import ChipSet
from sar_runtime import SarError
from sar_runtime.chips import ReadOptions
from sar_runtime.chips.grouping import Grouping
from sar_runtime.description import ChipSpec
from sar_train.augment.batches import Batches
from sar_train.data.loading import class_files, load_set
from sar_train.data.split import hold_out, hold_out_groups
from sar_train.recipes import RECIPES


def load(folder, margin=0):
    return load_set(class_files(folder), ChipSpec(64), ReadOptions(), margin)


def made_up(chips, sizes):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    names = tuple(map(str, range(len(sizes))))
    return ChipSet(chips, 0, labels, names, tuple(map(str, range(len(chips)))))


def test_copies_disputed_and_broken_chips_are_left_out_and_said(small, caplog):
    first, second = sorted((small / "a").iterdir())[:2]
    Image.open(first).save(small / "a/same pixels.tif")
    shutil.copy(second, small / "b/mislabelled.png")
    (small / "c/empty.png").touch()
    assert load(small).labels.bincount().tolist() == [23, 24, 24]
    said = caplog.text
    assert "1 invalid chips and 1 exact copies" in said
    assert "mislabelled.png" in said


def test_a_class_of_broken_chips_stops_with_the_cause(small):
    (small / "d").mkdir()
    Image.new("L", (64, 64), 7).save(small / "d/flat.png")
    with pytest.raises(SarError, match=r"d has no usable chips.*flat\.png"):
        load(small)


def test_hashes_do_not_depend_on_the_margin(small):
    assert load(small).hashes == load(small, 16).hashes


def test_a_misspelt_exclusion_lists_the_classes(small):
    with pytest.raises(SarError, match="cannot exclude A: the classes are a, b, c"):
        class_files(small, exclude=["A"])


def test_near_copies_are_held_out_together():
    torch.manual_seed(0)
    chips = torch.rand(300, 1, 16, 16).repeat_interleave(2, 0) + 0.01 * torch.rand(600, 1, 16, 16)
    held = hold_out(made_up(chips, [300, 300]), 0, 0.95, None).view(300, 2).sum(1)
    assert held.sum() == 100
    assert set(held.tolist()) == {0, 2}


@pytest.mark.parametrize("rule", ["folder", r"^(s\d+)_"])
def test_the_chips_of_a_scene_stay_on_one_side(rule):
    scenes = torch.arange(400) % 20
    paths = tuple(f"data/{n // 200}/s{n % 20}/s{n % 20}_{n}.png" for n in range(400))
    data = replace(made_up(torch.rand(400, 1, 16, 16), [200, 200]), paths=paths)
    held = hold_out_groups(data, Grouping(rule), 0, 19, scenes < 10)
    groups = scenes + 20 * data.labels * (rule == "folder")
    assert not set(groups[held].tolist()) & set(groups[~held].tolist())
    assert data.labels[held].bincount().tolist() == [40, 40]
    assert scenes[held].min() >= 10


@pytest.mark.parametrize(
    ("rule", "cause"), [("folder", "smaller groups than these 3"), ("^x", "finds nothing in")]
)
def test_groups_that_cannot_be_held_out_are_refused(small, rule, cause):
    with pytest.raises(SarError, match=cause):
        hold_out_groups(load(small), Grouping(rule), 0, 19, torch.zeros(72, dtype=torch.bool))


def test_a_rare_class_is_on_both_sides():
    data = made_up(torch.rand(1006, 1, 16, 16), [500, 500, 6])
    assert hold_out(data, 0, 0.95, None)[-6:].sum() == 1


def test_too_few_chips_says_how_many_are_needed():
    with pytest.raises(SarError, match=r"needs 99 chips.*there are 100"):
        hold_out(made_up(torch.rand(100, 1, 16, 16), [50, 50]), 0, 0.99, None)


@pytest.mark.parametrize(("direction", "turns"), [(270, 1), (180, 2), (90, 3)])
def test_augmentation_follows_the_range_direction(small, direction, turns):
    upright = load(small, 16)
    turned = ChipSet(upright.windows.rot90(turns, (2, 3)), 16, upright.labels, (), upright.hashes)
    batches = []
    for chips, way in ((upright, 0), (turned, direction)):
        torch.manual_seed(0)
        recipe = replace(RECIPES["default"], augment="targets")
        batches.append(Batches(chips, recipe, ChipSpec(64, range_direction=way))(torch.arange(8)))
    torch.testing.assert_close(batches[0].rot90(turns, (2, 3)), batches[1], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "parts",
    [
        ("training", "testing"),
        ("TRAIN_17", "TEST_15"),
        ("mstar/train", "mstar/test", "unknown"),
        ("training", "Val_2"),
        ("train", "exam"),
        ("mstar/train", "mstar/eval", "unknown"),
    ],
)
def test_the_parts_of_a_split_are_never_taken_for_classes(small, tmp_path, parts):
    for part in parts:
        shutil.copytree(small, tmp_path / "root" / part)
    with pytest.raises(SarError, match="one part of a split"):
        class_files(tmp_path / "root")


@pytest.mark.parametrize("other", ["eval", "dev", "holdout", "Validation"])
def test_train_is_taken_from_beside_a_part_that_is_held_back(small, tmp_path, other):
    for part in ("train", other):
        shutil.copytree(small, tmp_path / "root" / part)
    assert list(class_files(tmp_path / "root")) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("broken", "cause"),
    [((6, 6, 6), "18 of 72 chips cannot be used"), ((0, 13, 0), "b has 11 usable chips out of 24")],
)
def test_much_of_a_set_is_never_left_out(small, broken, cause):
    for name, count in zip("abc", broken, strict=True):
        for file in sorted((small / name).iterdir())[:count]:
            Image.new("L", (8, 8)).save(file)
    with pytest.raises(SarError, match=f"{cause}.*too small"):
        load(small)


def test_folders_that_may_be_parts_of_a_set_draw_a_warning(small, tmp_path, caplog):
    for part in ("15_DEG", "17_DEG"):
        shutil.copytree(small, tmp_path / "root" / part)
    assert list(class_files(tmp_path / "root")) == ["15_DEG", "17_DEG"]
    assert "each holds the same folders (a, b, c)" in caplog.text


def test_a_class_copied_into_another_stops(small):
    shutil.copytree(small / "a", small / "b", dirs_exist_ok=True)
    with pytest.raises(SarError, match="in two classes"):
        load(small)


def test_shrinking_in_place_keeps_what_selecting_does():
    count = 700  # more than one block of rows
    windows, hashes = torch.rand(count, 1, 4, 4), tuple(map(str, range(count)))
    chips = ChipSet(windows, 0, torch.arange(count) % 2, ("a", "b"), hashes)
    mask = torch.rand(count) < 0.9
    copied, shrunk = chips.select(mask), chips.shrink(mask)
    assert shrunk.windows.equal(copied.windows)
    assert shrunk.labels_by_hash() == copied.labels_by_hash()
    assert shrunk.windows.data_ptr() == windows.data_ptr()
