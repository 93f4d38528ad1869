"""The chips to time: some of the user's, or made-up ones."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips import find_files
from sar_runtime.chips.load import read_rasters
from sar_runtime.chips.options import as_trained
from sar_runtime.description import ChipSpec
from sar_runtime.errors import SarError
from sar_runtime.recognizer import Recognizer

_SAMPLE_FILES = 256
_SAMPLE_BYTES = 2**25


@contextmanager
def candidate_files(inputs: Sequence[str], spec: ChipSpec) -> Iterator[Iterator[str]]:
    """The user's files, or else JPEGs of a bright patch in speckle, at twice the input's side.

    For a model of several bands they are arrays.
    """
    if inputs:
        yield (file for path in inputs for file in find_files(path))
        return
    from PIL import Image

    random = np.random.default_rng(0)
    side = max(spec.size, min(2 * spec.size, 1024))
    with TemporaryDirectory() as folder:
        for index in range(64):
            amplitude = random.rayleigh(20, (side, side, spec.bands))
            rows, columns = random.integers(1, side // 8, 2, endpoint=True)
            middle = side // 2
            amplitude[middle - rows : middle + rows, middle - columns : middle + columns] *= 5
            pixels = amplitude.clip(max=255).astype(np.uint8)
            if spec.bands == 1:
                Image.fromarray(pixels[..., 0]).save(Path(folder, f"{index}.jpg"))
            else:
                np.save(Path(folder, f"{index}.npy"), pixels)
        yield find_files(folder)


def sample_chips(
    files: Iterator[str], recognizer: Recognizer
) -> tuple[list[str], list[NDArray[Any]]]:
    """The first files that start with a valid chip, and their pixels. A refusal is too quick."""
    good: list[str] = []
    chips: list[NDArray[Any]] = []
    fault, size = "there are no chip files", 0
    for file in islice(files, _SAMPLE_FILES):
        first = next(recognizer.load(file))[1]
        if isinstance(first, Exception):
            fault = f"{file}: {first}"
            continue
        good.append(file)
        for chip in decode(file, recognizer):
            if size > _SAMPLE_BYTES or len(chips) >= _SAMPLE_FILES:
                break
            size += chip.nbytes
            if recognizer.predict(chip).decision != "invalid":
                chips.append(chip)
    if not chips:
        raise SarError(f"there is no valid chip to time: {fault}")
    return good, chips


def decode(path: str, recognizer: Recognizer) -> Iterator[NDArray[Any]]:
    for _, raster in read_rasters(
        path, as_trained(recognizer.options, recognizer.description.chip)
    ):
        if not isinstance(raster, Exception):
            yield raster.pixels
