"""Chips or scenes from standard input, as paths or as arrays."""

import codecs
import os
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import count
from typing import IO, TypeVar

from sar_runtime.chips import (
    LostStreamError,
    Skipped,
    read_npy,
)
from sar_runtime.errors import CheckError, InvalidChipError, SarError, option
from sar_runtime.streams import Arrival, Reader

_T = TypeVar("_T")
MAX_LINE = 32768
"""Bytes. No system has longer paths, and a line without an end must not fill the memory."""


def from_paths(
    stream: BufferedIOBase, reader: Reader[_T], skipped: Skipped | None = None
) -> Iterator[Arrival[_T]]:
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
            yield None, reader.load(paths, skipped)
        if line.startswith(b"\x93NUMPY"):
            raise SarError(
                f"standard input holds an array, not paths: add {option('stdin', 'npy')}"
            )
        if b"\0" in line:
            raise SarError("standard input holds a NUL byte: send one path a line, in UTF-8")
        if len(line) > MAX_LINE:
            raise SarError(f"standard input has a line over {MAX_LINE:,} bytes, which is no path")
        if not chunk:
            return


def from_arrays(stream: IO[bytes], reader: Reader[_T]) -> Iterator[Arrival[_T]]:
    """One .npy array after another, each an image or a stack."""
    for sequence in count():
        try:
            array = read_npy(stream, reader.options)
        except InvalidChipError as error:
            yield sequence, iter([("stdin", error)])
            if isinstance(error, LostStreamError):
                raise CheckError(
                    f"stopped at array {sequence}, as the next one cannot be found: {error}"
                ) from error
        else:
            if array is None:
                return
            yield sequence, reader.load_array("stdin", array)
