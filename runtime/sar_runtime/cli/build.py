"""sar-runtime build"""

from pathlib import Path

import click

from sar_runtime.backends import build_tensorrt
from sar_runtime.cli.console import Command, say
from sar_runtime.cli.options import cache_option
from sar_runtime.model.file import ModelFile
from sar_runtime.text import printable


@click.command(cls=Command)
@click.argument("model", type=click.Path(path_type=Path))
@cache_option
@click.option(
    "--workspace",
    type=click.IntRange(1, 2**20),
    metavar="MIB",
    help="Most GPU memory that a layer may use as scratch space.  [default: all of it]",
)
@click.option(
    "--device",
    type=click.IntRange(0, 1023),
    default=0,
    show_default=True,
    metavar="N",
    help="The GPU's index.",
)
def build(model: Path, cache: Path | None, workspace: int | None, device: int) -> None:
    """Build MODEL's TensorRT engine for this machine's GPU, and print its path."""
    file = ModelFile.open(model)
    path = build_tensorrt(file, cache, workspace, device)
    if file.description.finder:
        finder = build_tensorrt(file.finder(), cache, workspace, device)
        say(f"the finder's engine is {finder}")
    click.echo(printable(str(path)))
    where = " with the same --cache" if cache else ""
    say(f"--backend auto now takes TensorRT{where}. Next: sar-runtime bench {model}")
