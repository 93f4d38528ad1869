"""The sar-train command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from sar_runtime.chips import ReadOptions
from sar_runtime.cli.console import Command, say
from sar_runtime.cli.options import FOLDER, SHARE, read_options
from sar_runtime.errors import SarError
from sar_runtime.model.threshold import DEFAULT_KEEP
from sar_train.backbones import BACKBONES
from sar_train.cli.options import finder_options
from sar_train.learning import LOSSES
from sar_train.recipes import AUGMENTS, BRIGHTNESS, DEVICES, RECIPES, Settings

if TYPE_CHECKING:
    from sar_train.checkpoint import Checkpoint

_DEFAULT = ParameterSource.DEFAULT


@click.command(cls=Command, context_settings={"show_default": True})
@click.argument("chips", metavar="DATA", type=FOLDER)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="By default model.pt, or with --from taught.pt, if that is new.",
)
@click.option(
    "--from",
    "parent",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Teach DATA to this checkpoint, which keeps all that it knows.",
)
@click.option("--data", type=FOLDER, help="With --from: where its chips are, if they have moved.")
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
def main(
    chips: Path,
    output: Path | None,
    parent: Path | None,
    data: Path | None,
    options: ReadOptions,
    **settings: Any,
) -> None:
    """Train a classifier on DATA, a folder of class folders, and calibrate its rejection.

    An interrupted run goes on from its last epoch when you repeat the command.

    With --from, DATA holds a few chips of old or new classes, to teach to that model.
    """
    from sar_train import teaching, training
    from sar_train.cli.summary import print_summary

    checkpoint: Checkpoint | None
    if parent:
        source = click.get_current_context().get_parameter_source
        given = {name: value for name, value in settings.items() if source(name) is not _DEFAULT}
        checkpoint = teaching.teach(chips, parent, output, data, read=options, **given)
    elif data:
        raise SarError("--data is only for --from: it says where that model's chips are now")
    else:
        checkpoint = training.train(chips, output, Settings(read=options, **settings))
    if checkpoint:
        print_summary(checkpoint)
        output = output or (teaching if parent else training).DEFAULT_OUTPUT
        say(f"wrote {output}; next: sar-export {shlex.quote(str(output))}")
