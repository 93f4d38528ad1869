"""The `sar-calib` command."""

import click

from sar_calib.cli.blocks import blocks
from sar_calib.cli.diagnose import diagnose
from sar_calib.cli.evaluate import evaluate
from sar_calib.cli.review import review
from sar_calib.cli.threshold import threshold
from sar_runtime.cli.console import Group


@click.group(cls=Group, commands=[evaluate, blocks, threshold, diagnose, review])
@click.version_option(package_name="sar-edge")
def main() -> None:
    """Measure an exported model, set its threshold again, fit chips to it, or review unknowns."""
