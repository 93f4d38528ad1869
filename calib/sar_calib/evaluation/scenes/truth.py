"""What truly stands in each scene, from the user's file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

from sar_calib.sets.folders import Folder
from sar_runtime.errors import SarError
from sar_runtime.scenes.points import is_scene, read_points


@dataclass(frozen=True, slots=True)
class Truth:
    row: float
    column: float
    label: str
    """Its class, or empty if the file gives none."""
    where: str
    """Its file and line."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """All the cells of that line, by title."""


def read_truth(path: Folder) -> dict[str, list[Truth]]:
    """By scene, as the file names them."""
    named: dict[str, list[Truth]] = {}
    for point in read_points(path):
        if point.scene is None or point.row is None or point.column is None:
            raise SarError(f"{point.where}: each target needs its scene, column and row")
        label = normalize("NFC", point.fields.get("class", ""))
        truth = Truth(point.row, point.column, label, point.where, point.fields)
        named.setdefault(point.scene, []).append(truth)
    return named


def assign(
    named: dict[str, list[Truth]], scenes: Sequence[str]
) -> tuple[dict[str, list[Truth]], list[str]]:
    """The targets of each of these files, and the names that mean none of them."""
    assigned: dict[str, list[Truth]] = {scene: [] for scene in scenes}
    missing = []
    for name, targets in named.items():
        ending = name.replace("\\", "/").rpartition("/")[2]
        # The cheap test first, since an archive has thousands of each.
        meant = [scene for scene in scenes if ending in scene and is_scene(name, scene)]
        if len(meant) > 1:
            raise SarError(
                f"{targets[0].where}: {name} could be {meant[0]} or {meant[1]}: "
                "give its folder and extension"
            )
        if meant:
            assigned[meant[0]] += targets
        else:
            missing.append(name)
    return assigned, missing
