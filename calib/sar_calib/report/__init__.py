"""An evaluation as one HTML page that needs no other file, no network and no script."""

from importlib.resources import files

import jinja2

from sar_calib.evaluation import Evaluation, tables
from sar_calib.report import charts
from sar_calib.report.mistakes import worst_mistakes
from sar_runtime.text import printable

__all__ = ["render_report"]
_INVALID_SHOWN = 100


def render_report(evaluation: Evaluation, title: str) -> str:
    """The page. It reads the worst chips' files again."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Markup is a subclass of str, and holds the page's own line breaks.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"figure": tables.figure, "interval": tables.interval}
    template = environment.from_string(files(__name__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        title=title,
        result=evaluation,
        model=evaluation.description,
        colours=charts.colours(evaluation),
        histogram=charts.histogram(evaluation),
        roc=charts.roc(evaluation) if evaluation.unknown else None,
        reliability=charts.reliability(evaluation),
        known_table=tables.known_table(evaluation),
        unknown_table=tables.unknown_table(evaluation),
        score_tables=tables.score_tables(evaluation),
        invalid=[
            (each.name, each.relative(c.path), c.error)
            for each in evaluation.answers
            for c in each.invalid[:_INVALID_SHOWN]
        ][:_INVALID_SHOWN],
        galleries=worst_mistakes(evaluation),
    )
