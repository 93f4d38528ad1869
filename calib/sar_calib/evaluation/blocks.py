"""Set each block's NormRatio, from jigsaws, beside what its FeatureNorm does on real unknowns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sar_calib.metrics import Estimate, separation
from sar_calib.sets.folders import Folder, Skipped, known_set, unknown_sets
from sar_calib.sets.scoring import Invalid, open_model, reuse_warnings, run_sets
from sar_runtime.chips import ReadOptions
from sar_runtime.errors import SarError, option
from sar_runtime.model.file import ModelFile

_OUTPUT = "block_norms"


@dataclass(frozen=True)
class BlockResult:
    norm_ratio: float
    auroc: dict[str, Estimate]
    """By unknown set."""
    mean_auroc: Estimate


@dataclass(frozen=True)
class BlockComparison:
    model: str
    selected: str
    """The block that the model uses."""
    best: str
    """The block with the highest mean AUROC: the selected one, if it ties for that."""
    blocks: dict[str, BlockResult]
    invalid: list[Invalid]
    warnings: list[str]


def compare_blocks(
    model: Folder | ModelFile,
    known: Folder,
    unknown: Folder | Sequence[Folder],
    *,
    options: ReadOptions | None = None,
    skipped: Skipped | None = None,
    **backend: Any,
) -> BlockComparison:
    """The FeatureNorm AUROC of every block. The arguments are those of `evaluate`."""
    file = open_model(model)
    description = file.description
    if _OUTPUT not in description.outputs:
        raise SarError(
            f"the model has no {_OUTPUT} output: export it with {option('all_scores', True)}"
        )
    if not (others := unknown_sets(unknown, skipped)):
        raise SarError("comparing blocks needs at least one folder of unknown chips")
    sets = [known_set(known, description.classes, others, skipped, allow_flat=True), *others]
    answers = run_sets(file, sets, [_OUTPUT], options, **backend)
    blocks = {}
    for index, (block, ratio) in enumerate(description.norm_ratios.items()):
        ours, *theirs = (each.outputs[_OUTPUT][:, index] for each in answers)
        results, mean = separation(ours, theirs)
        by_set = {each.name: result.auroc for each, result in zip(others, results, strict=True)}
        blocks[block] = BlockResult(ratio, by_set, mean.auroc)
    best = max([description.block, *blocks], key=lambda block: blocks[block].mean_auroc.value)
    invalid = [chip for each in answers for chip in each.invalid]
    warnings = reuse_warnings(description, answers)
    return BlockComparison(file.hash, description.block, best, blocks, invalid, warnings)
