"""The options that sar-train and sar-export share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from sar_runtime.cli.options import FOLDER
from sar_train.finder import STEPS

_F = TypeVar("_F", bound=Callable[..., Any])


def finder_options(command: _F) -> _F:
    clutter = click.option(
        "--clutter", type=FOLDER, help="Your own scenes with no target, for the finder to ignore."
    )
    steps = click.option(
        "--finder-steps",
        type=click.IntRange(0),
        metavar="N",
        help=f"How long the finder trains: by default {STEPS}, or fewer after a short run. "
        "With 0 there is none, and the model cannot scan scenes.",
    )
    return clutter(steps(command))
