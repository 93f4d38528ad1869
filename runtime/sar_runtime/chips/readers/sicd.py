"""SICD in NITF, through sarkit and its NITF parser, jbpy.

sarkit's own NitfReader takes neither version 0.4 nor 1.2.0, and needs a whole collection
geometry to hand over pixels. The pixel layout is the same in every version.
"""

import logging
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple, cast
from xml.etree import ElementTree

import numpy as np

from sar_runtime.chips.limits import check_bytes, check_image
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, Raster, needing, stated_spacing
from sar_runtime.chips.readers.windows import NamedWindows, Windows, read_stored
from sar_runtime.errors import InvalidChipError

# jbpy logs every blank header field.
logging.getLogger("jbpy").addHandler(logging.NullHandler())


class _Segment(NamedTuple):
    """Where its subheader and its data start, and the data's length."""

    header: int
    data: int
    size: int


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    image, pixel_bytes = _open(file)
    check_image(*image.shape, options, pixel_bytes)
    yield "", image.read(slice(0, image.shape[0]), slice(0, image.shape[1]))


def windows(file: BinaryIO, options: ReadOptions) -> Iterator[NamedWindows]:
    yield "", _open(file)[0]


def _open(file: BinaryIO) -> tuple[Windows, int]:
    """The image, and the bytes of one stored pixel."""
    with needing("sicd", "it is a NITF file, and may be a SICD", ", on Python 3.11 or later"):
        from jbpy.core import FileHeader, ImageSubheader
        from sarkit.sicd import PIXEL_TYPES

    segments = _segments(cast(Any, FileHeader)("file").load(file))
    xml = _metadata(file, segments["DES"])
    height, width = (int(xml_text(xml, f"ImageData/Num{axis}") or "") for axis in ("Rows", "Cols"))
    dtype = PIXEL_TYPES[xml_text(xml, "ImageData/PixelType") or ""]["dtype"].newbyteorder(">")
    images, row_bytes = segments["I"], width * dtype.itemsize
    table = np.arange(256.0)
    for entry in xml.iterfind("{*}ImageData/{*}AmpTable/{*}Amplitude"):
        table[int(entry.attrib["index"])] = float(entry.text or "")
    spacing = stated_spacing(xml_text(xml, "Grid/Row/SS"), xml_text(xml, "Grid/Col/SS"))
    mirrored = _mirrored(xml)

    def check_segments() -> None:
        sizes = [image.size for image in images]
        if sum(sizes) == height * row_bytes and not any(size % row_bytes for size in sizes):
            return
        # Compression and masks change the size. A subheader takes longer to parse than a chip.
        for image in images:
            file.seek(image.header)
            if cast(Any, ImageSubheader)("image").load(file)["IC"].value != "NC":
                raise InvalidChipError(
                    "its pixels are compressed or masked, which SICD does not allow"
                )
        raise ValueError(f"its image segments do not hold {height}×{width} px")

    def read(rows: slice, columns: slice) -> Raster:
        check_segments()
        parts, top = [], 0
        for image in images:
            count = image.size // row_bytes
            part = slice(max(rows.start - top, 0), min(rows.stop - top, count))
            if part.start < part.stop:
                parts.append(read_stored(file, image.data, (count, width), dtype, part, columns))
            top += count
        pixels = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if dtype.names == ("real", "imag"):
            pixels = pixels.view(pixels.dtype[0]).astype(np.float32).view(np.complex64)
        elif dtype.names:
            pixels = table[pixels["amp"]]
        # The standard has range grow with the row.
        return Raster(pixels, "amplitude", spacing, direction=180.0, mirrored=mirrored)

    return Windows((height, width), read, 1, xml), dtype.itemsize


def _mirrored(xml: ElementTree.Element) -> bool | None:
    """Seen from above, row × column points away from the Earth, as the standard demands."""
    paths = "Grid/Row/UVectECF", "Grid/Col/UVectECF", "GeoData/SCP/ECF"
    try:
        vectors = [
            [float(xml_text(xml, f"{path}/{axis}") or "") for axis in "XYZ"] for path in paths
        ]
    except ValueError:
        return None
    upward = float(np.linalg.det(vectors))
    return upward < 0 if abs(upward) > 0 else None


def _segments(header: Any) -> dict[str, list[_Segment]]:
    """By kind. jbpy's own walk searches every installed package for plugins in each file."""
    found: dict[str, list[_Segment]] = {}
    at = header["HL"].value
    for kind in ("I", "S", "T", "DES"):
        found[kind] = []
        for number in range(1, header[f"NUM{kind}"].value + 1):
            before, size = (header[f"L{kind[0]}{part}{number:03}"].value for part in ("SH", ""))
            found[kind].append(_Segment(at, at + before, size))
            at += before + size
    return found


def _metadata(file: BinaryIO, extensions: list[_Segment]) -> ElementTree.Element:
    """The first XML segment names the product: a SIDD may carry its source's SICD after it."""
    for segment in extensions:
        text = _content(file, segment).strip(b"\0 \r\n\t")
        if text.startswith((b"<", b"\xef\xbb\xbf<")):
            xml = ElementTree.fromstring(text)
            product = xml.tag.rpartition("}")[2]
            if product == "SICD":
                return xml
            if product == "SIDD":
                raise InvalidChipError(
                    "it is a SIDD, whose pixels are remapped for display and are not amplitude: "
                    "use the SICD that it was made from"
                )
    raise InvalidChipError("it is a NITF file but not a SICD, or is truncated")


def _content(file: BinaryIO, part: _Segment) -> bytes:
    check_bytes(part.size, "a NITF segment")
    file.seek(part.data)
    return file.read(part.size)


def xml_text(xml: ElementTree.Element, path: str) -> str | None:
    return xml.findtext("{*}" + path.replace("/", "/{*}"))
