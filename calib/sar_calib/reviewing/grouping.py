"""Sort vectors into groups of any shape.

A kind of target is a chain through its aspects, whose ends are farther from each other than from
another kind. So chips are joined by paths of near neighbours, and not by distance to a centre.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform

from sar_calib.reviewing.likeness import unit
from sar_runtime.chips import Floats

Indices = NDArray[np.intp]
MOST_GROUPS = 99
SAMPLE = 2500
"""So many are grouped, at a cost that grows with their square. The rest join their nearest."""
_DIMENSIONS, _ROUNDS, _BLOCK = 256, 5, 1024
_WALKS = 64
"""So many are taken together, which stay in the processor's cache."""
_LARGE = 200
"""A group of so many chips is grouped once more."""
_APART = 0.8
"""Groups stay apart if the cosine distance between their walks is this large on average."""


def group(vectors: Sequence[Floats], count: int | None = None) -> list[Indices]:
    """Each group's rows, the largest group first and in it the most typical row first."""
    if len(vectors) < 3:
        rows = np.arange(len(vectors))
        return np.array_split(rows, min(count or 1, len(rows))) if len(rows) else []
    points = np.array(vectors, np.float32)
    # More chips make a longer chain of each kind.
    steps = int(np.clip(len(points) // 25, 2, 60))
    groups = _split(points, steps, count)
    if count is None and len(groups) > 1:
        # Beside ships and aircraft all vehicles look alike, and on their own they do not.
        for rows in [rows for rows in groups if len(rows) >= _LARGE]:
            parts = _split(points[rows], steps)
            if 1 < len(parts) <= MOST_GROUPS + 1 - len(groups):
                groups = [each for each in groups if each is not rows] + [rows[p] for p in parts]
    return sorted(groups, key=len, reverse=True)


def _split(points: Floats, steps: int, count: int | None = None) -> list[Indices]:
    sample = np.sort(np.random.default_rng(0).permutation(len(points))[:SAMPLE])
    points = points - points[sample].mean(0)
    points = unit(points @ _metric(points[sample]))
    tree = linkage(_walk_distances(points[sample], steps), "average")
    count = min(count or 1 + int((tree[:, 2] > _APART).sum()), len(sample), MOST_GROUPS)
    found = cut_tree(tree, count).ravel()
    anchors, blocks = points[sample].T, np.array_split(points, -(-len(points) // _BLOCK))
    labels = found[np.concatenate([(block @ anchors).argmax(1) for block in blocks])]
    labels[sample] = found
    groups = [np.flatnonzero(labels == label) for label in range(count)]
    return [rows[np.argsort(-points[rows] @ points[rows].mean(0))] for rows in groups]


def _metric(points: Floats) -> Floats:
    """A map that shrinks the directions in which neighbours differ: aspect, speckle and ground.

    It gives better neighbours, and they give a better map.
    """
    axes = np.linalg.svd(points, full_matrices=False)[2][:_DIMENSIONS].T
    points = points @ axes
    metric = _whitening(points, shrink=0.3)
    for _ in range(_ROUNDS):
        near = _neighbours(unit(points @ metric), np.clip(len(points) // 20, 4, 20))
        steps = points[near] - points[:, None]
        metric = _whitening(steps.reshape(-1, points.shape[1]), shrink=0.05 + 30 / len(points))
    return np.asarray(axes @ metric)


def _whitening(rows: Floats, shrink: float) -> Floats:
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    scaled: Floats = axes / np.sqrt(variances.clip(0) + shrink * variances.mean() + 1e-20)
    return scaled


def _neighbours(points: Floats, count: int) -> Indices:
    """N×count, for unit vectors."""
    distances = -(points @ points.T)
    np.fill_diagonal(distances, np.inf)
    count = min(count, len(points) - 1)
    return distances.argpartition(count - 1, axis=1)[:, :count]


def _walk_distances(points: Floats, steps: int) -> Floats:
    """For each pair, how unlike the places are from which a lazy random walk reaches them."""
    size = len(points)
    near = _neighbours(points, np.clip(size // 12, 2, 10))
    starts = np.arange(size).repeat(near.shape[1])
    links = sparse.csr_matrix((np.ones(near.size, np.float32), (starts, near.ravel())), (size,) * 2)
    links += links.T
    moves = sparse.diags(1 / np.asarray(links.sum(1)).ravel()) @ links
    step = (sparse.identity(size, np.float32, "csr") + moves) / 2
    reached = np.eye(size, dtype=np.float32)
    for start in range(0, size, _WALKS):
        some = reached[:, start : start + _WALKS]
        for _ in range(steps):
            some = step @ some
        reached[:, start : start + _WALKS] = some
    reached = unit(reached)
    distances: Floats = squareform((1 - reached @ reached.T).clip(0), checks=False)
    return distances
