"""Results as tables of text, for the terminal and the report alike."""

from collections.abc import Iterable
from dataclasses import dataclass

from sar_calib.evaluation import Evaluation, KnownRates
from sar_calib.evaluation.blocks import BlockComparison
from sar_calib.evaluation.candidates import CandidateRates
from sar_calib.metrics import Density, Estimate, Separation, Share

Cell = str | Estimate
NONE = "-"


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]


def figure(estimate: Estimate) -> str:
    return _number(estimate.value, estimate)


def interval(estimate: Estimate) -> str:
    return f"[{_number(estimate.low, estimate)}, {_number(estimate.high, estimate)}]"


def text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else f"{figure(cell)} {interval(cell)}"


def known_table(evaluation: Evaluation) -> Table:
    def row(name: str, rates: KnownRates) -> list[Cell]:
        return [name, str(rates.kept.total), rates.accuracy, rates.kept, rates.wrong_accepted]

    return Table(
        "Known chips at the threshold",
        ["class", "chips", "accuracy", "kept", "wrong and accepted"],
        [row(*item) for item in (*evaluation.classes.items(), ("all classes", evaluation.known))],
    )


def candidate_table(evaluation: Evaluation) -> Table:
    """By class, since the promise is for all classes together, and a hard one may fall short."""
    parts = (*evaluation.candidates_by_class.items(), ("all classes", evaluation.candidates))
    rows = [[name, *_candidate_figures(rates).values()] for name, rates in parts]
    coverage = evaluation.coverage
    promise = f"set to cover {coverage * 100:.4g}%" if coverage else "the best class alone"
    header = ["class", *_candidate_figures(evaluation.candidates)]
    return Table(f"Candidates of known chips ({promise})", header, rows)


def balance_sentence(evaluation: Evaluation) -> str:
    return (
        f"Balanced accuracy is {text(evaluation.balanced_accuracy)}. Always naming the commonest "
        f"class, {evaluation.commonest_class}, has accuracy {text(evaluation.commonest_accuracy)}."
    )


def class_figures(evaluation: Evaluation) -> dict[str, Cell]:
    """What the two above say of all classes together."""
    return {
        "balanced accuracy": evaluation.balanced_accuracy,
        "commonest class (baseline)": evaluation.commonest_accuracy,
        **_candidate_figures(evaluation.candidates),
    }


def unknown_table(evaluation: Evaluation) -> Table:
    rows: list[list[Cell]] = []
    for name, rates in evaluation.unknown.items():
        likeliest, count = max(rates.accepted_as.items(), key=lambda item: item[1])
        taken_for = f"{likeliest} ({count})" if count else ""
        rows.append([name, str(rates.accepted.total), rates.accepted, taken_for])
        rows += ([f"  {kind}", str(rate.total), rate, ""] for kind, rate in rates.by_folder.items())
    return Table("Unknown chips at the threshold", ["set", "chips", "accepted", "most as"], rows)


def score_tables(evaluation: Evaluation) -> list[Table]:
    """One table for each unknown set, and last their mean if there are several."""
    if evaluation.brightness is None:
        return []
    results = {
        f"{name} (decides)" if name == evaluation.score else name: result
        for name, result in evaluation.scores.items()
    } | {"brightness only (baseline)": evaluation.brightness}

    def table(title: str, figures: Iterable[Separation]) -> Table:
        pairs = zip(results, figures, strict=True)
        rows: list[list[Cell]] = [[name, s.auroc, s.fpr95, s.aupr] for name, s in pairs]
        return Table(title, ["score", "AUROC", "FPR95", "AUPR"], rows)

    sets = evaluation.unknown
    tables = [table(f"Against {name}", (r.sets[name] for r in results.values())) for name in sets]
    if len(sets) > 1:
        tables.append(
            table(f"Mean of {len(sets)} unknown sets", (r.mean for r in results.values()))
        )
    return tables


def block_table(comparison: BlockComparison) -> Table:
    sets = comparison.blocks[comparison.selected].auroc
    rows: list[list[Cell]] = [
        [
            f"{name} (selected)" if name == comparison.selected else name,
            f"{block.norm_ratio:.3f}",
            *map(figure, block.auroc.values()),
            block.mean_auroc,
        ]
        for name, block in comparison.blocks.items()
    ]
    return Table("FeatureNorm AUROC by block", ["block", "NormRatio", *sets, "mean"], rows)


def _candidate_figures(rates: CandidateRates) -> dict[str, Cell]:
    return {
        "coverage": rates.coverage,
        "mean candidates": f"{rates.mean_size:.2f}",
        "one, if kept": rates.single or NONE,
        "accepted, true class missing": rates.missing_accepted,
    }


def _number(value: float, kind: Estimate) -> str:
    if isinstance(kind, Density):
        return f"{value:,.1f}" if value >= 1 or not value else f"{value:.2g}"
    return f"{value:.1%}" if isinstance(kind, Share) else f"{value:.4f}"
