"""sar-calib evaluate."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from sar_calib import evaluation
from sar_calib.cli.options import JSON, PATH, UNKNOWN, known_option
from sar_calib.cli.printing import echo, finish, show
from sar_calib.evaluation import tables
from sar_calib.evaluation.scenes import RADIUS, SceneEvaluation, evaluate_scenes
from sar_calib.evaluation.scenes import tables as scene_tables
from sar_calib.evaluation.side_by_side import comparison_table, comparison_warnings
from sar_calib.sets.folders import short_names
from sar_runtime.chips import SkipCount
from sar_runtime.cli.console import say
from sar_runtime.cli.options import backend_options, read_options
from sar_runtime.errors import SarError
from sar_runtime.model.file import ModelFile
from sar_runtime.writing.outputs import REPORT, Output

_Result = evaluation.Evaluation | SceneEvaluation


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...", type=PATH)
@known_option()
@UNKNOWN
@click.option("--scenes", type=PATH, metavar="DIR", help="Whole scenes to scan. Needs --truth.")
@click.option(
    "--truth",
    type=PATH,
    metavar="FILE.csv",
    help="The scenes' targets, in the columns scene, column, row and optionally class.",
)
@click.option(
    "--radius",
    type=float,
    metavar="PX",
    help=f"An object finds a target within this many of the scene's pixels.  [default: {RADIUS:g}]",
)
@click.option(
    "--objectness",
    type=float,
    metavar="P",
    help="The least objectness at which an object comes back.  [default: the model's]",
)
@JSON
@click.option("--report", type=PATH, metavar="FILE.html", help="Also write one HTML page.")
@read_options
@backend_options
def evaluate(
    models: Sequence[Path],
    known: Path | None,
    unknown: Sequence[Path],
    scenes: Path | None,
    truth: Path | None,
    radius: float | None,
    objectness: float | None,
    as_json: bool,
    report: Path | None,
    **rest: Any,
) -> None:
    """Measure a model on labelled chips, on whole scenes, or on both.

    Chips give accuracy, and how well each score rejects unknown ones. Scenes give the targets
    found, their classes, and the false objects. Several models are set side by side.
    """
    if not (known or scenes or truth):
        raise SarError("give chips with --known, or scenes with --scenes and --truth")
    if (scenes or truth or radius or objectness) and not (scenes and truth):
        raise SarError("scenes need both --scenes and --truth")
    if unknown and not known:
        raise SarError("--unknown needs --known, the chips to compare them with")
    if report:
        from sar_calib.report import render_report

        page = Output(report, REPORT, [*models, *filter(None, [truth])])
    # A bad file stops the command before any model has taken its time.
    files = {str(model): ModelFile.open(model) for model in models}
    skipped, several = SkipCount(), len(files) > 1

    def measure(file: ModelFile, heard: SkipCount | None) -> Iterator[_Result]:
        if known:
            # Beside its parent, a taught model knows a class that is unknown to the other.
            classes = file.description.classes if several else ()
            own = [each for each in unknown if not (each.name in classes and known in each.parents)]
            yield evaluation.evaluate(file, known, own, skipped=heard, **rest)
        if scenes and truth:
            within = RADIUS if radius is None else radius
            yield evaluate_scenes(
                file, scenes, truth, radius=within, objectness=objectness, skipped=heard, **rest
            )

    results: dict[str, list[_Result]] = {}
    for name, file in files.items():
        try:
            results[name] = list(measure(file, None if results else skipped))
        except SarError:
            if several:
                say(f"stopped at {name}")
            raise
    if as_json:
        records = [{"file": name} | _record(parts) for name, parts in results.items()]
        click.echo(evaluation.as_json(records if len(models) > 1 else _record(*results.values())))
    elif several:
        echo("Brackets hold 95% intervals.")
        show(comparison_table(results))
    else:
        _print_model(*results.values())
    if report:
        page.write(
            render_report(_by_short_name(results), ", ".join(m.name for m in models)).encode()
        )
        say(f"wrote {report}")
    parts = [(f"{name}: " * several, each) for name in results for each in results[name]]
    kinds = ["scenes" if isinstance(x, SceneEvaluation) else "chips" for _, x in parts if x.invalid]
    warnings = [start + warning for start, each in parts for warning in each.warnings]
    finish(
        skipped,
        list(dict.fromkeys(warnings + comparison_warnings(results))),
        list(dict.fromkeys(invalid for _, each in parts for invalid in each.invalid)),
        " and ".join(dict.fromkeys(kinds)),
    )


def _by_short_name(results: dict[str, list[_Result]]) -> dict[str, list[_Result]]:
    """A page holds no more of a local path than tells the models apart."""
    names = short_names([Path(name) for name in results])
    return dict(zip(names, results.values(), strict=True))


def _record(parts: Sequence[_Result]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for each in parts:
        record |= (
            {"scenes": each} if isinstance(each, SceneEvaluation) else json.loads(each.to_json())
        )
    return record


def _print_model(parts: Sequence[_Result]) -> None:
    echo(f"Model {parts[0].model} on {parts[0].backend}. Brackets hold 95% intervals.")
    for each in parts:
        if isinstance(each, SceneEvaluation):
            _print_scenes(each)
        else:
            _print_chips(each)


def _print_chips(result: evaluation.Evaluation) -> None:
    echo(
        f"A chip is kept if its {result.score} score is at least {result.threshold:.6g}, "
        f"set to keep {result.keep * 100:g}% of known chips."
    )
    for table in (*tables.score_tables(result), tables.known_table(result)):
        show(table)
    echo(tables.balance_sentence(result))
    show(tables.candidate_table(result))
    show(tables.unknown_table(result))


def _print_scenes(result: SceneEvaluation) -> None:
    click.echo()
    echo(
        f"In {scene_tables.extent(result)}, an object comes back if its objectness is at least "
        f"{result.objectness:.3g}, and finds one target within {result.radius:g} px."
    )
    show(scene_tables.target_table(result))
    show(scene_tables.false_table(result))
