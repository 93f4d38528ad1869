"""The sar-runtime command."""

import gc
import os
from importlib import import_module

import click

from sar_runtime.cli import console

_COMMANDS = ("infer", "scan", "info", "bench", "check", "build")


class _LazyGroup(console.Group):
    """Imports only the subcommand that runs: cli/<name>.py defines <name>."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        # numpy would start a spinning thread on each core, for products that we never compute.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Modules make no garbage, and searching them for it, now and at exit, slows a short run.
        gc.disable()
        try:
            command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        finally:
            gc.freeze()
            gc.enable()
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sar-edge", prog_name="sar-runtime")
def main() -> None:
    """Name the targets in SAR chips and scenes, or say that they are unknown."""
