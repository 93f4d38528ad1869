"""The sar-train command."""

import shlex
from pathlib import Path
from typing import Any

import click

from sar_runtime.chips import ReadOptions
from sar_runtime.cli.console import Command, say
from sar_runtime.cli.options import FOLDER, SHARE, read_options
from sar_runtime.model.threshold import DEFAULT_KEEP
from sar_train.backbones import BACKBONES
from sar_train.cli.options import finder_options
from sar_train.learning import LOSSES
from sar_train.recipes import AUGMENTS, BRIGHTNESS, DEVICES, RECIPES, Settings


@click.command(cls=Command, context_settings={"show_default": True})
@click.argument("data", type=FOLDER)
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="By default model.pt, if that is new."
)
@click.option("--recipe", type=click.Choice(list(RECIPES)), default="default")
@click.option("--arch", help=f"Backbone: {', '.join(BACKBONES)}. By default the recipe's.")
@click.option("--loss", type=click.Choice(list(LOSSES)), help="By default the recipe's.")
@click.option("--epochs", type=click.IntRange(1), help="By default the recipe's.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0)
@click.option("--exclude", multiple=True, metavar="CLASS", help="Leave a class out. Repeatable.")
@click.option(
    "--crop",
    type=click.IntRange(16, 1024),
    metavar="PX",
    help="Side of the centre crop. This and the next three are by default fitted to the chips.",
)
@click.option(
    "--binning", type=click.IntRange(1, 16), metavar="PX", help="Average squares of this side."
)
@click.option(
    "--brightness", type=click.Choice(BRIGHTNESS), help="Keep it only if the chips are calibrated."
)
@click.option("--augment", type=click.Choice(AUGMENTS), help="How training varies the chips.")
@click.option(
    "--group",
    metavar="folder|PATTERN",
    help="Hold out whole scenes or vehicles, told by their folder or a regular expression.",
)
@click.option("--outliers", type=FOLDER, help="Your own clutter or confusers, to learn to reject.")
@finder_options
@click.option(
    "--pretrained",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Start from these weights (PyTorch or safetensors), all but the last layer.",
)
@click.option("--keep", type=SHARE, default=DEFAULT_KEEP, help="Share of known chips to keep.")
@click.option(
    "--confidence", type=SHARE, help="Keep that share with this probability, not just on average."
)
@click.option("--device", type=click.Choice(DEVICES), default="auto")
@read_options
@click.version_option(package_name="sar-edge")
def main(data: Path, output: Path | None, options: ReadOptions, **settings: Any) -> None:
    """Train a classifier on DATA, a folder of class folders, and calibrate its rejection.

    An interrupted run goes on from its last epoch when you repeat the command.
    """
    from sar_train.cli.summary import print_summary
    from sar_train.training import DEFAULT_OUTPUT, train

    if checkpoint := train(data, output, Settings(read=options, **settings)):
        print_summary(checkpoint)
        output = output or DEFAULT_OUTPUT
        say(f"wrote {output}; next: sar-export {shlex.quote(str(output))}")
