"""From files, folders and arrays to images that are read by window."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, BinaryIO, cast

import numpy as np

from sar_runtime.chips import ChipFile, ReadOptions, Skipped, find_files, is_content
from sar_runtime.chips.layout import Pixels, as_array
from sar_runtime.chips.load import name_of, read_images
from sar_runtime.chips.options import as_trained
from sar_runtime.chips.readers import Format, Raster, reader, window_reader
from sar_runtime.chips.readers.windows import NamedWindows, Windows, scenes_in
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError

Scenes = ChipFile | Pixels | Iterable[ChipFile | Pixels]
ARRAY = "<array>"


def any_size(options: ReadOptions, spec: ChipSpec) -> ReadOptions:
    """The options with which scenes are read. What is decoded whole keeps its byte limit."""
    return replace(as_trained(options, spec), max_side=sys.maxsize)


def open_scenes(
    scenes: Scenes, spec: ChipSpec, options: ReadOptions, skipped: Skipped | None = None
) -> Iterator[NamedWindows]:
    """Each scene after its name, or its fault. Everything that is given yields at least one."""
    options = any_size(options, spec)
    for source in cast(Iterable[Any], [scenes] if is_single(scenes) else scenes):
        if not _is_file(source):
            yield from open_array(ARRAY, source)
            continue
        file = None
        for file in [source] if is_content(source) else find_files(source, skipped):
            for label, image in read_images(file, options, _reader):
                yield name_of(file) + label, image
        if file is None:
            yield os.fspath(source), InvalidChipError("the folder holds no image files")


def open_array(name: str, array: Pixels) -> Iterator[NamedWindows]:
    try:
        for label, pixels in scenes_in(as_array(array)):
            yield name + label, Windows.of(Raster(pixels))
    except InvalidChipError as error:
        yield name, error


def is_single(scenes: Scenes) -> bool:
    return _is_file(scenes) or hasattr(scenes, "__array__") or not np.iterable(scenes)


def paths_among(scenes: Scenes) -> list[str]:
    """The files and folders that are named, as far as that shows without using up an iterator."""
    sources = [scenes] if is_single(scenes) or not isinstance(scenes, Sequence) else scenes
    return [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]


def _is_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike) or is_content(source)


def _reader(row: Format) -> Callable[[BinaryIO, ReadOptions], Iterator[NamedWindows]]:
    def whole(file: BinaryIO, options: ReadOptions) -> Iterator[NamedWindows]:
        for label, raster in reader(row)(file, options):
            yield label, Windows.of(raster) if isinstance(raster, Raster) else raster

    return window_reader(row) or whole
