"""An evaluation as one HTML page that needs no other file, no network and no script."""

from collections.abc import Mapping, Sequence

import jinja2
from markupsafe import Markup

from sar_calib.evaluation import Evaluation, tables
from sar_calib.evaluation.scenes import SceneEvaluation
from sar_calib.evaluation.scenes import tables as scene_tables
from sar_calib.evaluation.side_by_side import comparison_table, comparison_warnings
from sar_calib.report import charts, many_classes
from sar_calib.report.mistakes import worst_mistakes
from sar_calib.report.scene_mistakes import worst_in_scenes
from sar_calib.sets.folders import relative
from sar_runtime.text import printable

__all__ = ["render_report"]
_INVALID_SHOWN = 100
_Part = Evaluation | SceneEvaluation
_Parts = _Part | Sequence[_Part]


def templates(package: str) -> jinja2.Environment:
    """Those in a package's folder and then those here, in which a user's names stay text."""
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(each, "") for each in (package, __name__)]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Markup is a subclass of str, and holds the page's own line breaks.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )


def render_report(evaluation: _Parts | Mapping[str, _Parts], title: str) -> str:
    """The page, with a part for each evaluation. It reads the worst mistakes' files again.

    A mapping from the names of several models sets them side by side first.
    """
    environment = templates(__name__)
    environment.filters |= {"figure": tables.figure, "interval": tables.interval}
    named = evaluation if isinstance(evaluation, Mapping) else {"": evaluation}
    models = {name: x if isinstance(x, Sequence) else [x] for name, x in named.items()}
    sections = []
    if several := len(models) > 1:
        overview = {"content": comparison_table(models), "sentences": comparison_warnings(models)}
        sections.append(environment.get_template("comparison.html").render(overview))
    for name, parts in models.items():
        heading = str(Markup("<h1><bdi>{}</bdi></h1>").format(printable(name))) * several
        sections += (heading + _section(environment, each) for each in parts)
    return environment.get_template("page.html").render(title=title, sections=map(Markup, sections))


def _section(environment: jinja2.Environment, part: _Part) -> str:
    return _chips(environment, part) if isinstance(part, Evaluation) else _scenes(environment, part)


def _chips(environment: jinja2.Environment, evaluation: Evaluation) -> str:
    return environment.get_template("chips.html").render(
        result=evaluation,
        model=evaluation.description,
        colours=charts.colours(evaluation),
        histogram=charts.histogram(evaluation),
        roc=charts.roc(evaluation) if evaluation.unknown else None,
        reliability=charts.reliability(evaluation),
        history=charts.history(losses) if (losses := evaluation.description.losses) else None,
        candidate_tables=many_classes.weakest_first(
            tables.candidate_table(evaluation),
            (rates.coverage.value for rates in evaluation.candidates_by_class.values()),
        ),
        confusions=many_classes.confusions(evaluation),
        balance=tables.balance_sentence(evaluation),
        known_tables=many_classes.weakest_first(
            tables.known_table(evaluation),
            (min(rates.accuracy.value, rates.kept.value) for rates in evaluation.classes.values()),
        ),
        unknown_table=tables.unknown_table(evaluation),
        score_tables=tables.score_tables(evaluation),
        invalid=[
            (each.name, each.relative(c.path), c.error)
            for each in evaluation.answers
            for c in each.invalid[:_INVALID_SHOWN]
        ][:_INVALID_SHOWN],
        galleries=worst_mistakes(evaluation),
    )


def _scenes(environment: jinja2.Environment, result: SceneEvaluation) -> str:
    unit = scene_tables.unit(result)
    return environment.get_template("scenes.html").render(
        result=result,
        unit=unit,
        extent=scene_tables.extent(result),
        curve=charts.finding(result, unit) if result.curve else None,
        target_table=scene_tables.target_table(result),
        false_table=scene_tables.false_table(result),
        scene_table=scene_tables.scene_table(result),
        invalid=[
            (relative(s.path, result.folder), s.error) for s in result.invalid[:_INVALID_SHOWN]
        ],
        galleries=worst_in_scenes(result),
    )
