"""The files that belong to an image and lie beside it. Finding them needs no library."""

import os
import re
from pathlib import Path
from typing import BinaryIO

MANIFEST = "manifest.safe"
_RAW = ("", ".img", ".dat", ".bin", ".raw", ".bsq", ".bil", ".bip", ".envi", ".slc", ".mli")
_SENTINEL1 = re.compile(r"s1[a-z]-", re.IGNORECASE)
_NO_MEASUREMENT = re.compile(r"\.SAFE[/\\](?!measurement(?:[/\\]|$)|\.\.?[/\\])")


def local_path(file: BinaryIO) -> Path | None:
    """Where a reader's file is, or None if it is in memory."""
    name = getattr(file, "name", None)
    return Path(name).absolute() if isinstance(name, str) else None


def side_files(path: Path, added: tuple[str, ...], replaced: tuple[str, ...] = ()) -> list[Path]:
    """Those that exist, with an ending added to the name or in place of its extension."""
    name = str(path)
    stem = name.removesuffix(path.suffix)
    return [
        Path(base + spelt)
        for base, endings in ((name, added), (stem, replaced))
        for ending in endings
        for spelt in (ending, ending.upper())
        if os.access(base + spelt, os.F_OK)  # a fifth of the cost of Path.exists
    ]


def start_of(path: Path, size: int) -> bytes:
    """A side file's first bytes. A pipe has none, and is not waited for."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(size)


def has_envi_header(path: Path) -> bool:
    """chip.hdr describes chip.img, and not the chip.txt beside it."""
    headers = side_files(path, (".hdr",), (".hdr",) if path.suffix.lower() in _RAW else ())
    return any(b"ENVI" in start_of(header, 8) for header in headers)


def has_gdal_files(path: Path) -> bool:
    """Whether a TIFF's grid, scale or mask may be in another file."""
    world = (".tfw", ".wld", f"{path.suffix.lower()}w")
    return bool(side_files(path, (".aux.xml", ".msk"), world) or annotation(path))


def annotation(path: Path) -> Path | None:
    """A Sentinel-1 measurement's XML, in its product or beside it."""
    if not _SENTINEL1.match(path.name):
        return None
    folders = path.parent.parent / "annotation", path.parent
    return next(filter(Path.is_file, (each / f"{path.stem}.xml" for each in folders)), None)


def measurements(source: str | os.PathLike[str]) -> list[Path] | None:
    """The images of a Sentinel-1 product, if this is its .SAFE folder or its manifest."""
    name = os.fspath(source).rstrip("/\\")
    if not name.endswith((".SAFE", MANIFEST)) or not (path := Path(name)).exists():
        return None
    folder = path if path.is_dir() else path.parent
    return sorted(folder.glob("measurement/[!.]*.tiff"))


def accompanies_measurements(path: str) -> bool:
    """Whether this is a part of a Sentinel-1 product that is no image of it, as a preview is."""
    return _NO_MEASUREMENT.search(path) is not None
