"""Sources of chips, which yield what has arrived and never wait for more, and their answers."""

import codecs
import os
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, nullcontext
from io import BufferedIOBase
from itertools import count
from pathlib import Path
from typing import IO

from sar_runtime.chips import (
    Loaded,
    LostStreamError,
    ReadOptions,
    Skipped,
    is_chip_file,
    load_array,
    read_npy,
)
from sar_runtime.console import finishing, say
from sar_runtime.errors import CheckError, InvalidChipError, SarError
from sar_runtime.formats import Writer
from sar_runtime.monitor import Monitor
from sar_runtime.recognizer import Recognizer

Arrival = tuple[int | None, Iterator[Loaded]]
"""The sequence number, if the source counts, and the chips that came together."""

MAX_LINE = 32768
"""Bytes. No system has longer paths, and a line without an end must not fill the memory."""


def from_paths(
    stream: BufferedIOBase, recognizer: Recognizer, skipped: Skipped | None = None
) -> Iterator[Arrival]:
    """One file or folder on each line. Lines that are already waiting make one batch."""
    rest = b""
    while True:
        chunk = stream.read1(4096)
        *lines, rest = (rest + (chunk or b"\n")).replace(b"\r", b"\n").split(b"\n")
        paths = []
        for line in lines:
            if b"\0" in line or line.startswith(b"\x93NUMPY"):
                break
            path = os.fsdecode(line.removeprefix(codecs.BOM_UTF8))
            # cmd's `echo a.png | ...` leaves a space at the end, but a name may have one too.
            if path.endswith((" ", "\t")) and not os.path.lexists(path):
                path = path.rstrip(" \t")
            if path:
                paths.append(path)
        else:
            line = rest
        if paths:
            yield None, recognizer.load(paths, skipped)
        if line.startswith(b"\x93NUMPY"):
            raise SarError("standard input holds an array, not paths: add --stdin npy")
        if b"\0" in line:
            raise SarError("standard input holds a NUL byte: send one path a line, in UTF-8")
        if len(line) > MAX_LINE:
            raise SarError(f"standard input has a line over {MAX_LINE:,} bytes, which is no path")
        if not chunk:
            return


def from_arrays(stream: IO[bytes], recognizer: Recognizer) -> Iterator[Arrival]:
    """One .npy array after another, each a chip or a stack."""
    spec, options = recognizer.description.chip, recognizer.options
    for sequence in count():
        try:
            array = read_npy(stream, options)
        except InvalidChipError as error:
            yield sequence, iter([("stdin", error)])
            if isinstance(error, LostStreamError):
                raise CheckError(
                    f"stopped at array {sequence}, as the next one cannot be found: {error}"
                ) from error
        else:
            if array is None:
                return
            yield sequence, load_array("stdin", array, spec, options)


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
    from sar_runtime.watch import FolderWatch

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
            from sar_runtime.ledger import Ledger

            ledger = stack.enter_context(closing(Ledger(state, folder, _job(recognizer), output)))
        watch = stack.enter_context(closing(FolderWatch(folder, settle, recognizer.batch, ledger)))
        say(f"watching {folder}")
        if not state:
            say("a restart will judge every file again: --state FILE goes on where it stopped")
        elif watch.passed:
            say(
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


def answer(
    arrivals: Iterable[Arrival], recognizer: Recognizer, writer: Writer, monitor: Monitor
) -> None:
    """Judge, write and count each arrival's chips before waiting for the next arrival."""
    for sequence, chips in arrivals:
        start = time.perf_counter()
        for results in recognizer.predict_loaded(chips):
            for result in results:
                result.sequence = sequence
            writer.write(results)
            monitor.record(results, time.perf_counter() - start)
