"""The `sar-calib` command."""

import json
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from sar_calib import diagnosis, evaluation
from sar_calib.cli.review import review
from sar_calib.evaluation import tables
from sar_calib.evaluation.blocks import compare_blocks
from sar_calib.evaluation.scenes import RADIUS, SceneEvaluation, evaluate_scenes
from sar_calib.evaluation.scenes import tables as scene_tables
from sar_calib.sets.scoring import Invalid
from sar_runtime.chips import SkipCount
from sar_runtime.cli.console import Group, print_table, say
from sar_runtime.cli.options import backend_options, read_options
from sar_runtime.errors import SarError
from sar_runtime.model.file import ModelFile
from sar_runtime.text import printable
from sar_runtime.writing.outputs import REPORT, Output

_PATH = click.Path(path_type=Path)
_INVALID_SHOWN = 10
_MODEL = click.argument("model", type=_PATH)
_known = partial(
    click.option, "--known", type=_PATH, metavar="DIR", help="Known chips, in class folders."
)
_UNKNOWN = click.option(
    "--unknown", multiple=True, type=_PATH, metavar="DIR", help="An unknown set. Repeat for more."
)
_JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")


@click.group(cls=Group)
@click.version_option(package_name="sar-edge")
def main() -> None:
    """Measure an exported model, set its threshold again, or fit chips to it."""


main.add_command(review)


@main.command()
@_MODEL
@_known()
@_UNKNOWN
@click.option("--scenes", type=_PATH, metavar="DIR", help="Whole scenes to scan. Needs --truth.")
@click.option(
    "--truth",
    type=_PATH,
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
@_JSON
@click.option("--report", type=_PATH, metavar="FILE.html", help="Also write one HTML page.")
@read_options
@backend_options
def evaluate(
    model: Path,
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
    found, their classes, and the false objects.
    """
    if not (known or scenes or truth):
        raise SarError("give chips with --known, or scenes with --scenes and --truth")
    if (scenes or truth or radius or objectness) and not (scenes and truth):
        raise SarError("scenes need both --scenes and --truth")
    if unknown and not known:
        raise SarError("--unknown needs --known, the chips to compare them with")
    if report:
        from sar_calib.report import render_report

        page = Output(report, REPORT, [model, *filter(None, [truth])])
    skipped = SkipCount()
    chips = whole = None
    if known:
        chips = evaluation.evaluate(model, known, unknown, skipped=skipped, **rest)
    if scenes and truth:
        radius = RADIUS if radius is None else radius
        whole = evaluate_scenes(
            model, scenes, truth, radius=radius, objectness=objectness, skipped=skipped, **rest
        )
    results = [each for each in (chips, whole) if each]
    if as_json:
        figures = json.loads(chips.to_json()) if chips else {}
        click.echo(evaluation.as_json(figures | ({"scenes": whole} if whole else {})))
    else:
        _echo(f"Model {results[0].model} on {results[0].backend}. Brackets hold 95% intervals.")
        if chips:
            _print_chips(chips)
        if whole:
            _print_scenes(whole)
    if report:
        page.write(render_report(results, model.name).encode())
        say(f"wrote {report}")
    kinds = [kind for kind, each in (("chips", chips), ("scenes", whole)) if each and each.invalid]
    _finish(
        skipped,
        list(dict.fromkeys(warning for each in results for warning in each.warnings)),
        [invalid for each in results for invalid in each.invalid],
        " and ".join(kinds),
    )


@main.command()
@_MODEL
@_known(required=True)
@_UNKNOWN
@_JSON
@read_options
@backend_options
def blocks(model: Path, known: Path, unknown: Sequence[Path], as_json: bool, **rest: Any) -> None:
    """Set each block's FeatureNorm AUROC beside its NormRatio.

    MODEL must have been exported with --all-scores.
    """
    skipped = SkipCount()
    result = compare_blocks(model, known, unknown, skipped=skipped, **rest)
    if as_json:
        click.echo(json.dumps(result, default=vars, indent=2))
    else:
        _echo(f"The model uses block {result.selected}. On these chips the best is {result.best}.")
        _print(tables.block_table(result))
    _finish(skipped, result.warnings, result.invalid)


@main.command()
@_MODEL
@click.argument("known", metavar="[KNOWN_DIR]", required=False, type=_PATH)
@click.option("-o", "--output", required=True, type=_PATH, metavar="FILE", help="The new model.")
@click.option("--keep", type=float, help="Share of known chips to keep.  [default: the model's]")
@click.option(
    "--confidence",
    type=float,
    help="Keep at least that share with this probability.  [default: the model's, if any]",
)
@click.option("--on-average", is_flag=True, help="Drop the model's own confidence.")
@read_options
@backend_options
def threshold(
    model: Path,
    known: Path | None,
    output: Path,
    keep: float | None,
    confidence: float | None,
    on_average: bool,
    **rest: Any,
) -> None:
    """Set the threshold from known chips that training never saw.

    KNOWN_DIR is flat or holds class folders. Without it, --keep and --confidence move the
    threshold among the scores that MODEL stores.
    """
    from sar_calib.thresholds.recalibration import recalibrate

    if known is None and keep is None and confidence is None and not on_average:
        raise SarError("give a folder of known chips, or --keep or --confidence")
    file, skipped = ModelFile.open(model), SkipCount()
    result = recalibrate(
        model,
        known,
        keep,
        confidence,
        on_average=on_average,
        output=output,
        skipped=skipped,
        **rest,
    )

    made = result.model.description
    old, new = file.description.threshold, made.threshold
    rows = [
        [
            name,
            f"{each.value:.6g}",
            f"{each.keep * 100:g}%",
            "on average" if each.confidence is None else f"{each.confidence:g}",
            str(len(each.scores)),
            tables.figure(kept),
        ]
        for name, each, kept in (("old", old, result.kept_before), ("new", new, result.kept_after))
    ]
    print_table(["", "threshold", "keep", "confidence", "set from", "keeps of these chips"], rows)
    if result.accuracy and result.wrong_accepted:
        _echo(f"Accuracy on these chips: {tables.text(result.accuracy)}")
        _echo(f"Wrong and accepted: {tables.text(result.wrong_accepted)}")
    if made.unknowns:
        _echo(f"Of made-up unknowns, the old threshold accepts {made.unknowns.text(old.value)},")
        _echo(f"and the new one {made.unknowns.text(new.value)}.")
    else:
        say(made.unknowns_accepted)
    if result.duplicates:
        say(f"left out {result.duplicates} chips that are copies of others")
    say(f"wrote {output}")
    say(f"next: sar-calib evaluate {shlex.quote(str(output))} --known DIR --unknown DIR")
    _finish(skipped, result.warnings, result.invalid)


@main.command()
@_MODEL
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...", type=click.Path(exists=True))
@_JSON
@read_options
@backend_options
def diagnose(model: Path, inputs: Sequence[str], as_json: bool, **rest: Any) -> None:
    """Find the options that fit unlabelled, mostly known chips to MODEL.

    It searches direction, mirroring, size and scale, and leaves the options that you give.
    """
    skipped = SkipCount()
    found = diagnosis.diagnose(model, inputs, skipped=skipped, **rest)
    skipped.report()
    kept = f"the model keeps {found.kept_before:.0%} of {found.chips} chips as they are"
    if as_json:
        click.echo(json.dumps(vars(found) | {"options": found.flags}, indent=2))
    elif found.flags is None:
        _echo(f"Nothing fits: {kept}, and at best {found.kept_after:.0%}.")
        _echo("They may be unknown targets, or from a sensor that needs a model of its own.")
        _echo("Only square pixels were tried: for others, give --pixel-spacing ROWS,COLUMNS.")
    elif found.flags:
        _echo(f"Add: {shlex.join(found.flags)}")
        _echo(f"Then it keeps {found.kept_after:.0%}, where {kept}.")
    else:
        _echo(f"No option helps: {kept}.")
    if found.flags is not None and found.kept_after < 0.7:
        _echo(
            "The rest may be other targets or looks, or lie another way: try parts of the folder."
        )


def _print_chips(result: evaluation.Evaluation) -> None:
    _echo(
        f"A chip is kept if its {result.score} score is at least {result.threshold:.6g}, "
        f"set to keep {result.keep * 100:g}% of known chips."
    )
    known_rows, unknown_rows = tables.known_table(result), tables.unknown_table(result)
    for table in (*tables.score_tables(result), known_rows, unknown_rows):
        _print(table)


def _print_scenes(result: SceneEvaluation) -> None:
    click.echo()
    _echo(
        f"In {scene_tables.extent(result)}, an object comes back if its objectness is at least "
        f"{result.objectness:.3g}, and finds one target within {result.radius:g} px."
    )
    _print(scene_tables.target_table(result))
    _print(scene_tables.false_table(result))


def _echo(line: str) -> None:
    click.echo(printable(line))


def _print(table: tables.Table) -> None:
    if table.rows:
        click.echo()
        _echo(table.title)
        print_table(table.header, ([tables.text(cell) for cell in row] for row in table.rows))


def _finish(
    skipped: SkipCount, warnings: Sequence[str], invalid: Sequence[Invalid], kind: str = "chips"
) -> None:
    for warning in warnings:
        say(f"warning: {warning}")
    skipped.report()
    for chip in invalid[:_INVALID_SHOWN]:
        say(f"invalid: {chip.path}: {chip.error}")
    if invalid:
        say(f"invalid {kind}, counted in none of the figures: {len(invalid)}")
        sys.exit(1)
