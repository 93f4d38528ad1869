"""A folder of the chips that a scan has judged: known/CLASS/ and unknown/."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePath

import numpy as np

from sar_runtime.chips import Floats, is_litter
from sar_runtime.chips.layout import bands_last
from sar_runtime.chips.readers import Raster
from sar_runtime.chips.readers.tiff import chip_file
from sar_runtime.description import ChipSpec, spacing_pair
from sar_runtime.errors import SarError
from sar_runtime.scenes.target import Target
from sar_runtime.writing.atomic import require_writable, write_atomically

_OURS = re.compile(r".*_r-?\d+_c-?\d+_[0-9a-f]{8}\.tif")
_UNSAFE = re.compile(r'^\.|[\x00-\x1f/\\:*?"<>|\ud800-\udfff]')
_LONGEST = 160
"""Bytes of a name that are kept."""


class ChipFolder:
    """It must be new, or hold only such chips, and lie apart from the `inputs`.

    A chip's name ends in a hash of its content, so scanning again replaces and doubles nothing.
    One that is there stays in its folder, where the user may have put it.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        spec: ChipSpec,
        inputs: Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        self.path, self._spec = Path(path), spec
        require_outside(path, inputs, "scanned")
        self._there: dict[str, Path] = {}
        for folder, _, names in os.walk(path):
            for name in names:
                if not (_OURS.fullmatch(name) or is_litter(name)):
                    raise SarError(
                        f"{Path(folder, name)} is not a chip that a scan saved: "
                        "name a new or an empty folder for them"
                    )
                self._there[name] = Path(folder, name)
        make_folder(self.path)
        require_writable(self.path / "chip")

    def save(self, target: Target) -> None:
        """Write the chip of a target that has one, and set its `chip_file`."""
        if target.chip is None or target.decision == "invalid":
            return
        content = fitted_file(target.chip, self._spec)
        folder = self.path / target.decision
        if target.decision == "known":
            folder /= safe_name(str(target.best_class))
        scene = safe_name(PurePath(str(target.path).strip("<>")).stem)
        digest = hashlib.sha256(content).hexdigest()[:8]
        name = f"{scene}_r{round(target.row or 0)}_c{round(target.column or 0)}_{digest}.tif"
        file = self._there.get(name, folder / name)
        if not os.path.lexists(file):
            make_folder(file.parent)
            write_atomically(file, content)
        elif file.read_bytes() != content:
            raise SarError(f"{file} was changed after it was saved: move it away")
        target.chip_file = str(file)


def require_outside(
    path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]], done: str
) -> None:
    """Refuse a folder for chips that the next run would take for input, and have `done` to them."""
    real = Path(os.path.realpath(path))
    for source in inputs:
        if real.is_relative_to(os.path.realpath(source)):
            raise SarError(f"chips in {path} would be {done} too: keep them outside {source}")


def fitted_file(chip: Floats, spec: ChipSpec) -> bytes:
    """A TIFF that states what the model's input is, so no option is needed to read it."""
    pixels = bands_last(chip)
    cropped = spec.fit == "crop"
    raster = Raster(
        pixels.astype(np.uint8) if spec.eight_bit else pixels,
        None if spec.eight_bit else "amplitude",
        spacing_pair(spec.pixel_spacing) if spec.pixel_spacing and cropped else None,
        spec.input_direction,
        None if spec.range_direction is None else spec.mirrored,
    )
    return chip_file(raster)


def safe_name(name: str) -> str:
    return _UNSAFE.sub("_", name).encode()[:_LONGEST].decode(errors="ignore")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SarError(f"cannot make the folder {folder}: {error.strerror}") from error
