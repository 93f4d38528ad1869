"""From a file or an array to fitted chips."""

import io
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import IO, BinaryIO, TypeVar

from sar_runtime.chips.amplitude import Floats
from sar_runtime.chips.fit import fit_raster
from sar_runtime.chips.layout import Pixels, as_array, chips_in
from sar_runtime.chips.limits import check_bytes
from sar_runtime.chips.options import ReadOptions, as_trained
from sar_runtime.chips.readers import (
    FORMATS,
    HEAD,
    Format,
    NamedRaster,
    Raster,
    fault,
    reader,
    sniff,
)
from sar_runtime.chips.readers.beside import measurements
from sar_runtime.chips.readers.unread import unread
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError

Content = bytes | bytearray | memoryview | IO[bytes]
ChipFile = str | os.PathLike[str] | Content
"""A file's path, its bytes, or the file open for reading."""
Loaded = tuple[str, Floats | InvalidChipError]
"""A chip's name (its path, with an index if the file is a stack), and the chip or its fault."""

_T = TypeVar("_T")
# Opening a named pipe would otherwise wait for a writer.
_NO_WAIT = getattr(os, "O_NONBLOCK", 0)


def load_files(
    sources: Iterable[ChipFile], spec: ChipSpec, options: ReadOptions, margin: int = 0
) -> Iterator[Loaded]:
    """`load_chips` for one file after another."""
    for source in sources:
        yield from load_chips(source, spec, options, margin)


def load_chips(
    path: ChipFile, spec: ChipSpec, options: ReadOptions, margin: int = 0
) -> Iterator[Loaded]:
    """Each chip in a file, fitted. A bad file or chip is yielded as its error, never raised."""
    name = name_of(path)
    for label, raster in read_rasters(path, as_trained(options, spec)):
        yield name + label, _fitted(raster, spec, options, margin)


def load_array(name: str, array: Pixels, spec: ChipSpec, options: ReadOptions) -> Iterator[Loaded]:
    """Each chip in an array (one chip or a stack), which is one batch of a stream."""
    try:
        for label, chip in chips_in(as_array(array), as_trained(options, spec), batch=True):
            yield name + label, _fitted(Raster(chip), spec, options, 0)
    except InvalidChipError as error:
        yield name, error


def read_rasters(path: ChipFile, options: ReadOptions) -> Iterator[NamedRaster]:
    """Each image in a file as it is stored, or its fault. There is always at least one."""
    return read_images(path, options, reader)


def read_images(
    path: ChipFile,
    options: ReadOptions,
    reader: Callable[[Format], Callable[[BinaryIO, ReadOptions], Iterator[tuple[str, _T]]]],
) -> Iterator[tuple[str, _T | InvalidChipError]]:
    """As `read_rasters`, with the function that `reader` gives for the file's format."""
    kind = "image"
    try:
        if isinstance(path, str | os.PathLike) and (images := measurements(path)) is not None:
            if not images:
                raise InvalidChipError("the Sentinel-1 product has no TIFF in measurement/")
            for image in images:
                for label, raster in read_images(image, options, reader):
                    yield f"[{image.stem}]{label}", raster
            return
        with _open(path) as file:
            row = _format(file)
            kind, empty = row.name, True
            for entry in reader(row)(file, options):
                empty = False
                yield entry
            if empty:
                raise InvalidChipError(f"the {kind} file holds no image, or is truncated")
    except Exception as error:
        yield "", fault(error, kind)


def _format(file: BinaryIO) -> Format:
    head = file.read(HEAD)
    file.seek(0)
    if row := sniff(head, getattr(file, "name", None)):
        return row
    if known := unread(head):
        raise InvalidChipError(known.cause)
    if not head:
        raise InvalidChipError("the file is empty")
    names = ", ".join(row.name for row in FORMATS)
    raise InvalidChipError(
        f"its content is in none of the formats that are read ({names} with its .hdr)"
    )


def is_content(value: object) -> bool:
    """Whether this is a file's bytes or an open file, as against a path or an array."""
    return isinstance(value, bytes | bytearray | memoryview) or hasattr(value, "read")


def name_of(source: ChipFile) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "<bytes>"


def _in_memory(content: Content) -> BinaryIO:
    """From where an open file stands. It stays open, and need not be able to seek."""
    if isinstance(content, bytes | bytearray | memoryview):
        return io.BytesIO(content)
    copy = io.BytesIO()
    if not isinstance(content.read(0), bytes):
        raise InvalidChipError("it is open as text: open it in binary mode")
    while piece := content.read(1 << 20):
        copy.write(piece)
        check_bytes(copy.tell(), "the open file")
    copy.seek(0)
    return copy


def _open(path: ChipFile) -> BinaryIO:
    if not isinstance(path, str | os.PathLike):
        return _in_memory(path)
    try:
        # A stated buffer size spares the system call that asks whether this is a terminal.
        file = open(path, "rb", 1 << 14, opener=lambda p, flags: os.open(p, flags | _NO_WAIT))  # noqa: SIM115
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidChipError(f"it cannot be opened: {cause}") from error
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise InvalidChipError("it is a pipe or a device, not a regular file")
    return file


def _fitted(
    raster: Raster | InvalidChipError, spec: ChipSpec, options: ReadOptions, margin: int
) -> Floats | InvalidChipError:
    if isinstance(raster, InvalidChipError):
        return raster
    try:
        return fit_raster(raster, spec, options, margin)
    except InvalidChipError as error:
        return fault(error, "image")
