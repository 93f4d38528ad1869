"""Chips from a watched folder."""

import logging
import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path

from sar_runtime.chips import (
    Loaded,
    ReadOptions,
    Skipped,
    is_chip_file,
)
from sar_runtime.errors import option
from sar_runtime.recognizer import Recognizer
from sar_runtime.streams import Arrival
from sar_runtime.streams.signals import finishing

_log = logging.getLogger(__name__)


def from_folder(
    folder: str,
    recognizer: Recognizer,
    skipped: Skipped,
    settle: float = 0.1,
    state: Path | None = None,
    output: int | None = None,
) -> Generator[Arrival, None, None]:
    """Each chip file below a folder once its writer has finished, for ever.

    With a `state` file it goes on where it stopped. An arrival counts as answered, on the
    descriptor `output`, when the next is asked for.
    """
    from sar_runtime.streams.watch import FolderWatch

    def load(files: list[str], answered: list[str]) -> Iterator[Loaded]:
        for file in files:
            chips = recognizer.load(file) if is_chip_file(file) else iter(())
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

            ledger = stack.enter_context(closing(Ledger(state, folder, _job(recognizer), output)))
        watch = stack.enter_context(closing(FolderWatch(folder, settle, recognizer.batch, ledger)))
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


def _job(recognizer: Recognizer) -> str:
    """What a result depends on besides its file. An option at its default is left out."""
    defaults = vars(ReadOptions())
    chosen = [item for item in vars(recognizer.options).items() if item[1] != defaults[item[0]]]
    return repr((recognizer.model.hash, recognizer.threshold.value, sorted(chosen)))
