"""Several models' figures in one table."""

from collections.abc import Mapping, Sequence

from sar_calib.evaluation import Evaluation
from sar_calib.evaluation.scenes import SceneEvaluation
from sar_calib.evaluation.scenes.tables import unit
from sar_calib.evaluation.tables import NONE, Cell, Table, class_figures

Results = Mapping[str, Sequence[Evaluation | SceneEvaluation]]
"""By the name of each model: its evaluation on chips, on scenes, or both."""


def comparison_table(results: Results) -> Table:
    columns = [
        {name: cell for each in parts for name, cell in _figures(each).items()}
        for parts in results.values()
    ]
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(column.get(name, NONE) for column in columns)] for name in names]
    return Table("Side by side, each at its own threshold", ["", *results], rows)


def comparison_warnings(results: Results) -> list[str]:
    """Each model leaves out the chips that it has met or cannot judge."""
    judged = {
        tuple(frozenset(chip.name for chip in answers.chips) for answers in each.answers)
        for parts in results.values()
        for each in parts
        if isinstance(each, Evaluation)
    }
    return ["the models were not measured on the same chips"] * (len(judged) > 1)


def _figures(result: Evaluation | SceneEvaluation) -> dict[str, Cell]:
    if isinstance(result, SceneEvaluation):
        return {
            "model": result.model,
            "targets found": result.found or NONE,
            f"false objects a {unit(result)}": result.false_objects or NONE,
        }
    known = result.known
    figures: dict[str, Cell] = {
        "model": result.model,
        "known chips": str(known.kept.total),
        "accuracy": known.accuracy,
        "kept": known.kept,
        "wrong and accepted": known.wrong_accepted,
        **class_figures(result),
        **{f"{name} accepted": rates.accepted for name, rates in result.unknown.items()},
    }
    if result.unknown:
        mean = result.scores[result.score].mean
        figures |= {"mean AUROC": mean.auroc, "mean FPR95": mean.fpr95}
    return figures
