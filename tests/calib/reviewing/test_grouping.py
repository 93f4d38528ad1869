import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from sar_calib.reviewing import grouping


def rings(each):
    """Three kinds, whose vectors move much farther with aspect than with kind."""
    rng = np.random.default_rng(0)
    kinds, aspects = np.repeat(range(3), each), rng.uniform(0, 2 * np.pi, 3 * each)
    vectors = rng.normal(0, 0.02, (3 * each, 16))
    vectors[:, 0] += np.cos(aspects)
    vectors[:, 1] += np.sin(aspects)
    vectors[np.arange(3 * each), 2 + kinds] += 0.4
    return vectors, kinds


def labels(groups):
    rows = np.concatenate(groups)
    assert sorted(rows) == list(range(len(rows)))
    return np.repeat(range(len(groups)), list(map(len, groups)))[rows.argsort()]


def test_rings_come_apart_where_k_means_fails():
    vectors, kinds = rings(200)
    assert adjusted_rand_score(kinds, KMeans(3, random_state=0).fit_predict(vectors)) < 0.1
    assert adjusted_rand_score(kinds, labels(grouping.group(vectors, 3))) == 1
    assert all(len(set(kinds[rows])) == 1 for rows in grouping.group(vectors))


def test_chips_beyond_the_sample_join_their_kind(monkeypatch):
    monkeypatch.setattr(grouping, "SAMPLE", 400)
    vectors, kinds = rings(1000)
    assert adjusted_rand_score(kinds, labels(grouping.group(vectors, 3))) == 1


@pytest.mark.parametrize("count", [None, 1, 2, 50])
@pytest.mark.parametrize("chips", [1, 2, 3, 7])
@pytest.mark.parametrize("spread", [0, 1])
def test_few_or_equal_vectors_give_the_groups_asked_for(chips, count, spread):
    groups = grouping.group(np.random.default_rng(0).normal(1, spread, (chips, 5)), count)
    assert len(labels(groups)) == chips
    assert all(map(len, groups))
    assert count is None or len(groups) == min(count, chips)
