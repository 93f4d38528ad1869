"""The `sar-data` command."""

import shlex
from pathlib import Path

import click

from sar_runtime.cli.console import Group, say
from sar_train import simulated_set
from sar_train.data import download as benchmark
from sar_train.simulator import SIZE

_FOLDER = click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
_COUNT = click.IntRange(1, 10_000)


@click.group(cls=Group, context_settings={"show_default": True})
@click.version_option(package_name="sar-edge")
def main() -> None:
    """Get SAR chips to start with."""


@main.command()
@_FOLDER
@click.option("--train", type=_COUNT, default=120, help="Training chips of each known class.")
@click.option("--test", type=_COUNT, default=40, help="Test chips of each known class.")
@click.option("--unknown", type=_COUNT, default=40, help="Chips of each unknown kind.")
@click.option("--size", type=click.IntRange(32, 1024), default=SIZE, help="Chip side in pixels.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed repeats the chips.")
def simulate(folder: Path, **options: int) -> None:
    """Write simulated chips to DIR/train, DIR/test and DIR/unknown, and scenes to DIR/scenes."""
    totals = simulated_set.simulate(folder, **options)
    counts = ", ".join(f"{count} {part}" for part, count in totals.items())
    say(f"{folder} holds simulated chips: {counts}")
    say(f"and scenes in {folder / simulated_set.SCENES}, with {simulated_set.TRUTH} as their truth")
    _show_next(folder / "train")


@main.command()
@_FOLDER
@click.option(
    "--url",
    default=benchmark.URL,
    metavar="URL",
    help="A .tar.gz of the repository: a mirror, or file:///... for one fetched elsewhere.",
)
def download(folder: Path, url: str) -> None:
    """Fetch the SAR-OOD benchmark of real chips to DIR/sar-ood, and check it."""
    root = benchmark.download(folder, url)
    for part in benchmark.PARTS:
        say(f"{root / part.folder}: {part.count} chips, count and content checked")
    say("The chips are their publishers': AFRL (MSTAR, SAMPLE), Sun et al. and Hou et al.")
    _show_next(root / "mstar/train")


def _show_next(train: Path) -> None:
    say(f"next: sar-train {shlex.quote(str(train))} -o model.pt")
