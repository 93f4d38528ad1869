"""TIFF and GeoTIFF, through tifffile. Each page is a chip, except overviews and masks."""

import json
import logging
import math
from collections.abc import Iterator
from typing import BinaryIO, cast

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from sar_runtime.chips.layout import Pixels, bands_last, check_type, is_stack
from sar_runtime.chips.limits import check_bytes, check_image
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, Raster, fault, geotiff
from sar_runtime.chips.readers.picture import (
    ORIENTATION,
    holds_no_data,
    masked,
    upright,
    without_alpha,
)
from sar_runtime.errors import InvalidChipError

# What tifffile logs about a damaged file would reach stderr beside the one-line result.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    # The vendors' layouts are off because they read every page at once.
    with TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False) as tiff:
        if (chip := _bands_as_pages(tiff, options)) is not None:
            yield "", Raster(chip)
            return
        for index, (page, mask, last) in enumerate(_images(tiff)):
            label = "" if last and not index else f"[{index}]"
            try:
                yield label, _raster(page, mask, options)
            except Exception as error:
                yield label, fault(error, "TIFF")


def _bands_as_pages(tiff: TiffFile, options: ReadOptions) -> Pixels | None:
    """tifffile.imwrite splits an H×W×2 array into pages, and notes its shape on the first."""
    if not tiff.pages or (first := tiff.pages.first).samplesperpixel > 1:
        return None
    noted = first.description.startswith('{"shape":')
    if not noted or len(json.loads(first.description)["shape"]) != 3:
        return None
    series, *others = tiff.series
    if others or is_stack(series.shape, series.dtype, options):
        return None
    for page in series:
        _check(cast(TiffPage, page).aspage(), options)
    return bands_last(series.asarray(maxworkers=1))


def _images(tiff: TiffFile) -> Iterator[tuple[TiffPage, TiffPage | None, bool]]:
    """Each full image, with its mask and whether it is the last."""
    image, mask, seen, damage = None, None, set(), None
    try:
        for frame in tiff.pages:
            page = frame.aspage()
            if page.offset in seen:
                raise ValueError("its pages form a loop")
            seen.add(page.offset)
            if page.is_reduced:
                continue
            if page.is_mask:
                mask = page
                continue
            if image is not None:
                yield image, mask, False
            image, mask = page, None
        if seen:
            _check_end(tiff)
    except Exception as error:
        damage = error
    if image is not None:
        yield image, mask, damage is None
    if damage:
        raise damage


def _check_end(tiff: TiffFile) -> None:
    """tifffile stops quietly where the chain of pages is cut."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise ValueError("its later pages are missing")


def _check(page: TiffPage, options: ReadOptions) -> None:
    if page.dtype is None or page.imagedepth != 1:
        raise InvalidChipError("it is a TIFF volume, or has a sample type that is not read")
    check_image(
        page.imagelength, page.imagewidth, options, page.samplesperpixel * page.dtype.itemsize
    )
    check_bytes(math.prod(page.chunks) * page.dtype.itemsize, "one tile")
    # tifffile would put zeros in place of what is missing.
    ends = [a + b for a, b in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if len(ends) < math.prod(page.chunked) or max(ends) > page.parent.filehandle.size:
        raise ValueError("part of its pixels is missing")


def _stored(page: TiffPage, options: ReadOptions) -> Pixels:
    """H×W×samples, however the file interleaves them."""
    _check(page, options)
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    return np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)


def _raster(page: TiffPage, mask: TiffPage | None, options: ReadOptions) -> Raster:
    stored = _stored(page, options)
    check_type(stored.dtype)
    # Writers call any fourth band alpha, so signed or float data, or an option, outweighs them.
    declared = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHA
    wanted = options.iq or options.band == stored.shape[2]
    if declared and stored.dtype.kind == "u" and not wanted:
        stored = without_alpha(stored)
    missing = np.ma.getmaskarray(stored)
    stored = np.asarray(stored)
    if (value := geotiff.no_data(page)) is not None:
        missing = missing | holds_no_data(stored, value)
    if mask is not None:
        missing = missing | (_stored(mask, options) == 0)
    pixels = geotiff.unscaled(_brightness(stored, page), page)
    pixels = masked(pixels, np.broadcast_to(missing, pixels.shape))
    return Raster(upright(pixels, page.tags.valueof(ORIENTATION)), spacing=geotiff.spacing(page))


def _brightness(stored: Pixels, page: TiffPage) -> Pixels:
    """The values that the stored ones stand for."""
    kind = page.photometric
    # tifffile reads a missing tag as white-is-zero, and turns a JPEG's YCbCr into RGB.
    is_jpeg = kind == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if kind in _PLAIN or is_jpeg or "PhotometricInterpretation" not in page.tags:
        return stored
    if kind == PHOTOMETRIC.MINISWHITE and stored.dtype.kind == "u":
        return stored ^ ((1 << page.bitspersample) - 1)
    if kind == PHOTOMETRIC.PALETTE and page.colormap is not None:
        colours = page.colormap.T
        # An 8-bit palette is stored as it is, or times 256 or 257.
        for step in (257, 256, 1):
            if not (colours % step).any() and colours.max() // step < 256:
                colours = (colours // step).astype(np.uint8)
                break
        return colours[stored[..., 0]]
    raise InvalidChipError(
        f"it is a {getattr(kind, 'name', kind)} TIFF of {stored.dtype}: save it as grey"
    )
