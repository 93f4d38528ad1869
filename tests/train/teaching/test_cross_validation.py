import re

import pytest
import torch

from sar_calib.fit.chip_set import ChipSet
from sar_calib.fit.topics import Topic, with_mirror_images
from sar_runtime.description import ChipSpec, ClassFigures
from sar_train.teaching.folds import halves
from sar_train.teaching.promise import promise


def chip_set(chips, paths=()):
    count = len(chips)
    hashes = tuple(map(str, range(count)))
    return ChipSet(chips, 0, torch.zeros(count, dtype=torch.long), ("a",), hashes, paths)


@pytest.fixture
def chips():
    return torch.rand(10, 1, 16, 16, generator=torch.Generator().manual_seed(0))


def test_near_copies_stay_in_one_half(chips):
    second = halves(chip_set(torch.cat([chips, chips + 0.01])), 0, None)
    assert second[:10].equal(second[10:])
    assert second.sum() == 10


def test_a_group_stays_in_one_half(chips):
    paths = tuple(f"pass{row % 2}_{row}.png" for row in range(10))
    assert halves(chip_set(chips, paths), 0, r"pass\d").tolist() == [False, True] * 5


@pytest.mark.parametrize(("direction", "axis"), [(0, 3), (90, 2), (180, 3), ("unknown", 3)])
def test_a_mirror_image_leaves_the_shadow_where_it_was(chips, direction, axis):
    views = with_mirror_images(chips, ChipSpec(16, range_direction=direction))
    assert views[10:].equal(chips.flip(axis))


@pytest.mark.parametrize(
    ("chips", "kept", "shortfall", "text"),
    [
        (40, 39, 0, "about 95% of chips like these are kept"),
        (4, 4, 0, "not promised. About 15 more"),
        (20, 10, 0.7, "at least 30% .* would let unknowns in"),
    ],
)
def test_the_promise_follows_the_evidence(chips, kept, shortfall, text):
    topic = Topic("a", (), "combined", 0.2, shortfall, ClassFigures(chips, chips, kept))
    assert re.search(text, promise(topic, 0.95))
