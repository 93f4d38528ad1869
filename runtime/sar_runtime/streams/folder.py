"""Chips or scenes from a watched folder."""

import logging
import os
from collections.abc import Generator
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import TypeVar

from sar_runtime.chips import Skipped, is_chip_file
from sar_runtime.errors import option
from sar_runtime.streams import Arrival, Named, Reader
from sar_runtime.streams.signals import finishing

_T = TypeVar("_T")
_log = logging.getLogger(__name__)


def from_folder(
    folder: str,
    reader: Reader[_T],
    skipped: Skipped,
    settle: float = 0.1,
    state: Path | None = None,
    output: int | None = None,
) -> Generator[Arrival[_T], None, None]:
    """Each chip file below a folder once its writer has finished, for ever.

    With a `state` file it goes on where it stopped. An arrival counts as answered, on the
    descriptor `output`, when the next is asked for.
    """
    from sar_runtime.streams.watch import FolderWatch

    def load(files: list[str], answered: list[str]) -> Named[_T]:
        for file in files:
            chips = reader.load(file) if is_chip_file(file) else iter(())
            first = next(chips, None)
            if (first is None or isinstance(first[1], Exception)) and not os.path.lexists(file):
                watch.retract(file)
            elif first is None:
                skipped(file)
            else:
                yield first
                yield from chips
                answered.append(file)

    with ExitStack() as stack:
        ledger = None
        if state:
            from sar_runtime.streams.ledger import Ledger

            ledger = stack.enter_context(closing(Ledger(state, folder, reader.job, output)))
        watch = stack.enter_context(closing(FolderWatch(folder, settle, reader.batch, ledger)))
        _log.info(f"watching {folder}")
        if not state:
            _log.info(
                f"a restart will judge every file again, unless {option('state')} names a file"
            )
        elif watch.passed:
            _log.info(
                f"resuming after {watch.passed:,} judged file{'s' * (watch.passed > 1)}: "
                f"to start over, stop and delete {state}"
            )
        for files in watch:
            answered: list[str] = []
            # A stop between the results and their record would repeat them.
            with finishing() if state else nullcontext():
                yield None, load(files, answered)
                watch.record(answered)
