"""The arguments and options that the commands share."""

from functools import partial
from pathlib import Path

import click

PATH = click.Path(path_type=Path)
MODEL = click.argument("model", type=PATH)
known_option = partial(
    click.option, "--known", type=PATH, metavar="DIR", help="Known chips, in class folders."
)
UNKNOWN = click.option(
    "--unknown", multiple=True, type=PATH, metavar="DIR", help="An unknown set. Repeat for more."
)
JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
