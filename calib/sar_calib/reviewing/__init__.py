"""Group the chips that a model rejects, so that a user can name them and teach it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sar_calib.reviewing.copies import Names, copy_chips
from sar_calib.reviewing.folder import PAGE, ReviewFolder
from sar_calib.reviewing.likeness import EMBEDDING
from sar_calib.reviewing.result import Group, Review
from sar_calib.reviewing.unknowns import input_files, judge
from sar_calib.sets.folders import Folder
from sar_calib.sets.scoring import open_model, open_recognizer
from sar_runtime.chips import ReadOptions, Skipped, find_files, load_files
from sar_runtime.chips.hashes import chip_hash
from sar_runtime.description import Description
from sar_runtime.errors import SarError, option
from sar_runtime.model.file import ModelFile

__all__ = ["Review", "review"]


def review(
    model: Folder | ModelFile,
    inputs: Folder | Sequence[Folder],
    output: Folder,
    groups: int | None = None,
    *,
    options: ReadOptions | None = None,
    skipped: Skipped | None = None,
    **settings: Any,
) -> Review:
    """Write `output`/index.html, and a folder of copies for each group of unknown chips.

    Without `groups` their number follows from the chips. `settings` go to `Recognizer`.
    """
    from sar_calib.reviewing.grouping import MOST_GROUPS, group
    from sar_calib.reviewing.page import Page

    if groups is not None and not 1 <= groups <= MOST_GROUPS:
        raise SarError(f"{option('groups')} is from 1 to {MOST_GROUPS}, not {groups}")
    opened = open_model(model)
    spec = opened.description.chip
    inputs = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    with open_recognizer(opened, options, settings) as recognizer:
        files = input_files(inputs, skipped)
        folder = ReviewFolder(Path(output), inputs, files)
        kept = [file for each in folder.kept for file in find_files(each)]
        loaded = load_files(kept, spec, ReadOptions())
        settled = {chip_hash(chip) for _, chip in loaded if isinstance(chip, np.ndarray)}
        judged = judge(recognizer, files, settled)

    found = [
        Group(folder.path / name, [judged.unknown[row] for row in rows])
        for rows, name in zip(group(judged.likeness, groups), folder.free_names(), strict=False)
    ]
    result = Review(
        folder.path / PAGE,
        found,
        judged.known,
        judged.duplicates,
        folder.kept,
        judged.settled,
        judged.invalid,
        _warnings(opened.description),
    )
    page = Page(result)
    with folder.staging() as stage:
        for each in found:
            (stage / each.folder.name).mkdir()
        places = {chip.digest: stage / each.folder.name for each in found for chip in each.chips}
        copies = copy_chips(judged.unknown, places, Names(kept), spec, recognizer.options)
        for chip, copy, pixels in copies:
            chip.copy = str(folder.path / copy.relative_to(stage))
            page.draw(chip, pixels)
        sources = {each.folder.name: [chip.file for chip in each.chips] for each in found}
        title = opened.hash if isinstance(model, ModelFile) else Path(model).name
        folder.replace(stage, sources, page.render(title))
    return result


def _warnings(description: Description) -> list[str]:
    warnings = []
    if EMBEDDING not in description.outputs:
        warnings.append(
            "this model has no output `embedding`, so its groups are rougher: "
            "export its checkpoint again for better ones"
        )
    if description.score == "combined" and not description.typical:
        warnings.append(
            "this model does not record what known chips are like, so it cannot say which part "
            "of its score rejected a chip: one that is trained anew can"
        )
    return warnings
