"""SICD in NITF, through sarkit and its NITF parser, jbpy.

sarkit's own NitfReader takes neither version 0.4 nor 1.2.0, and needs a whole collection
geometry to hand over pixels. The pixel layout is the same in every version.
"""

import functools
import logging
from collections.abc import Iterator
from typing import Any, BinaryIO, cast
from xml.etree import ElementTree

import numpy as np

from sar_runtime.chips.limits import check_bytes, check_image
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import Entry, Raster, stated_spacing
from sar_runtime.errors import InvalidChipError

# jbpy logs every blank header field.
logging.getLogger("jbpy").addHandler(logging.NullHandler())


@functools.cache
def _find_plugins_once(core: Any) -> None:
    """Left alone, jbpy searches every installed package for plugins at each header it parses."""
    core.available_des_subheaders = functools.cache(core.available_des_subheaders)
    core.available_tres = functools.cache(core.available_tres)


def read(file: BinaryIO, options: ReadOptions) -> Iterator[Entry]:
    try:
        import jbpy
        from sarkit.sicd import PIXEL_TYPES
    except ImportError as error:
        raise InvalidChipError(
            "it is a NITF file, and reading SICD needs sar-edge's 'sicd' extra "
            "(pip install '.[sicd]' in the checkout, on Python 3.11 or later)"
        ) from error

    _find_plugins_once(jbpy.core)
    nitf = cast(Any, jbpy).Jbp().load(file)
    xml = _metadata(file, nitf)
    height, width = (int(_text(xml, f"ImageData/Num{axis}") or "") for axis in ("Rows", "Cols"))
    dtype = PIXEL_TYPES[_text(xml, "ImageData/PixelType") or ""]["dtype"].newbyteorder(">")
    check_image(height, width, options, dtype.itemsize)
    segments = list(nitf["ImageSegments"])
    if any(segment["subheader"]["IC"].value != "NC" for segment in segments):
        raise InvalidChipError("its pixels are compressed or masked, which SICD does not allow")
    if sum(segment["Data"].size for segment in segments) != height * width * dtype.itemsize:
        raise ValueError(f"its image segments do not hold {height}×{width} px")
    data = b"".join(_content(file, segment["Data"]) for segment in segments)
    pixels = np.frombuffer(data, dtype).reshape(height, width)
    if dtype.names == ("real", "imag"):
        pixels = pixels["real"] + np.complex64(1j) * pixels["imag"]
    elif dtype.names:
        table = np.arange(256.0)
        for entry in xml.iterfind("{*}ImageData/{*}AmpTable/{*}Amplitude"):
            table[int(entry.attrib["index"])] = float(entry.text or "")
        pixels = table[pixels["amp"]]
    spacing = stated_spacing(_text(xml, "Grid/Row/SS"), _text(xml, "Grid/Col/SS"))
    yield "", Raster(pixels, "amplitude", spacing)


def _metadata(file: BinaryIO, nitf: Any) -> ElementTree.Element:
    """The first XML segment names the product: a SIDD may carry its source's SICD after it."""
    for segment in nitf["DataExtensionSegments"]:
        text = _content(file, segment["DESDATA"]).strip(b"\0 \r\n\t")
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


def _content(file: BinaryIO, part: Any) -> bytes:
    check_bytes(part.size, "a NITF segment")
    file.seek(part.get_offset())
    return file.read(part.size)


def _text(xml: ElementTree.Element, path: str) -> str | None:
    return xml.findtext("{*}" + path.replace("/", "/{*}"))
