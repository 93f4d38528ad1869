"""TIFF, through tifffile, or GDAL if it is geospatial. Each page is a chip, but no overview."""

import io
import json
import logging
import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Annotated, Any, BinaryIO, cast

import msgspec
import numpy as np
from tifffile import (
    COMPRESSION,
    EXTRASAMPLE,
    PHOTOMETRIC,
    SAMPLEFORMAT,
    TiffFile,
    TiffPage,
    imwrite,
)

from sar_runtime.chips.layout import Pixels, check_type, chips_in, counts_first, is_stack
from sar_runtime.chips.limits import check_bytes, check_image
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, Raster, beside, fault
from sar_runtime.chips.readers.picture import (
    ORIENTATION,
    is_alpha,
    masked,
    upright,
    without_alpha,
)
from sar_runtime.chips.readers.windows import NamedWindows, Windows, read_stored
from sar_runtime.description import METADATA_KEY, Scale
from sar_runtime.errors import InvalidChipError

# What tifffile logs about a damaged file would reach stderr beside the one-line result.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_GEO_KEYS = 34735
_GEOGRAPHIC_TYPE, _PROJECTED_TYPE, _LINEAR_UNITS = 2048, 3072, 3076
_METRE, _USER_DEFINED = 9001, 32767
_GEO_TAGS = (33550, 33922, 34264, _GEO_KEYS, 42112, 42113)
"""GeoTIFF's pixel scale, tie points, transformation and keys, and GDAL's metadata and no-data."""
_Metres = Annotated[float, msgspec.Meta(gt=0, lt=1e6)]
_Degrees = Annotated[float, msgspec.Meta(ge=0, lt=360)]
_Stated = tuple[Scale | None, tuple[_Metres, _Metres] | None, _Degrees | None, bool | None]
"""The fields of `Raster` that `chip_file` notes."""


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    path = beside.local_path(file)
    side_files = path is not None and beside.has_gdal_files(path)
    # The vendors' layouts are off because they read every page at once.
    with TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False) as tiff:
        if (array := _array_as_pages(tiff, options)) is not None:
            if side_files or _needs_gdal(tiff.pages.first):
                raise InvalidChipError(
                    "it is a GeoTIFF with an array split into pages: save its bands in one page"
                )
            yield from ((label, Raster(chip)) for label, chip in chips_in(array, options))
            return
        for index, (page, mask, last) in enumerate(_images(tiff)):
            label = "" if last and not index else f"[{index}]"
            if last and not index and (count := _planes(tiff, page)) > 1:
                yield from _stack_in_one_page(page, count, options)
                return
            try:
                if (side_files and not index) or _needs_gdal(page):
                    yield label, _through_gdal(file, page, options)
                else:
                    stored, valid = _stored(page, options), _stored_mask(mask, options)
                    yield label, _raster(stored, page, valid, options)
            except Exception as error:
                yield label, fault(error, "TIFF")


def windows(file: BinaryIO, options: ReadOptions) -> Iterator[NamedWindows]:
    path = beside.local_path(file)
    side_files = path is not None and beside.has_gdal_files(path)
    with TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False) as tiff:
        if not tiff.pages or _is_an_array(tiff, options):
            file.seek(0)
            for label, raster in read(file, options):
                yield label, Windows.of(raster) if isinstance(raster, Raster) else raster
            return
        for index, (page, mask, last) in enumerate(_images(tiff)):
            label = "" if last and not index else f"[{index}]"
            geospatial = (side_files and not index) or _needs_gdal(page)
            try:
                for image in _page_windows(file, page, mask, geospatial, options):
                    yield label, image
            except Exception as error:
                yield label, fault(error, "TIFF")


def _is_an_array(tiff: TiffFile, options: ReadOptions) -> bool:
    """Whether its pages may be something else than its images."""
    return _is_split(tiff.pages.first, options) or _planes(tiff, tiff.pages.first) > 1


def _page_windows(
    file: BinaryIO, page: TiffPage, mask: TiffPage | None, geospatial: bool, options: ReadOptions
) -> Iterator[Windows]:
    _check(page, None)
    turned = page.tags.valueof(ORIENTATION) not in (None, 1)
    if geospatial:
        from sar_runtime.chips.readers import gdal

        for image in gdal.windows(file, "GTiff", options, page.offset if page.index else 0):
            if turned and not _has_grid(image.read(slice(0, 1), slice(0, 1))):
                yield Windows.of(_through_gdal(file, page, options))
            elif _has_only_a_unit(page):
                yield image._replace(read=partial(_without_spacing, image))
            else:
                yield image
    elif turned or (len(page.dataoffsets) == 1 and not page.is_final):
        yield Windows.of(
            _raster(_stored(page, options), page, _stored_mask(mask, options), options)
        )
    else:

        def read(rows: slice, columns: slice) -> Raster:
            valid = None if mask is None else _window(file, mask, rows, columns)
            return _raster(_window(file, page, rows, columns), page, valid, options)

        shape = page.imagelength, page.imagewidth
        yield Windows(shape, read, 1 if page.is_final else _block(page)[0])


def _without_spacing(image: Windows, rows: slice, columns: slice) -> Raster:
    return image.read(rows, columns)._replace(spacing=None)


def _block(page: TiffPage) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return min(page.rowsperstrip or page.imagelength, page.imagelength), page.imagewidth


def _window(file: BinaryIO, page: TiffPage, rows: slice, columns: slice) -> Pixels:
    """As `_stored`, from only those strips or tiles that hold these rows and columns."""
    planes, _, *shape = page.shaped
    dtype = cast("np.dtype[Any]", page.dtype)
    if page.is_final:
        stored = dtype.newbyteorder(page.parent.byteorder)
        starts = (page.dataoffsets[0] + plane * page.nbytes // planes for plane in range(planes))
        parts = [read_stored(file, at, tuple(shape), stored, rows, columns) for at in starts]
        return (parts[0] if planes == 1 else np.dstack(parts)).astype(dtype, copy=False)
    height, width = _block(page)
    down, across = -(-shape[0] // height), -(-shape[1] // width)
    size = rows.stop - rows.start, columns.stop - columns.start
    window = np.empty((planes, 1, *size, shape[2]), dtype)
    for plane, row, column in product(
        range(planes),
        range(rows.start // height, -(-rows.stop // height)),
        range(columns.start // width, -(-columns.stop // width)),
    ):
        index = (plane * down + row) * across + column
        file.seek(page.dataoffsets[index])
        data = file.read(page.databytecounts[index]) or None
        block = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
        top, left = row * height - rows.start, column * width - columns.start
        place = window[plane, 0, max(top, 0) : top + height, max(left, 0) : left + width]
        if block is None:  # A sparse file leaves out blocks of zeros.
            place[:] = 0
        else:
            place[:] = block[0, max(-top, 0) :, max(-left, 0) :][: len(place), : place.shape[1]]
    return window[0, 0] if planes == 1 else _interleaved(window)


def _needs_gdal(page: TiffPage) -> bool:
    """It is geospatial, or tifffile would drop LERC's mask or fail on the predictor."""
    return (
        any(code in page.tags for code in _GEO_TAGS)
        or page.compression == COMPRESSION.LERC
        or (page.sampleformat == SAMPLEFORMAT.COMPLEXINT and page.predictor != 1)
    )


def _through_gdal(file: BinaryIO, page: TiffPage, options: ReadOptions) -> Raster:
    from sar_runtime.chips.readers import gdal

    _check(page, options)
    raster = gdal.read_chip(file, "GTiff", options, page.offset if page.index else 0)
    if _has_only_a_unit(page):
        raster = raster._replace(spacing=None)
    if _has_grid(raster):
        return raster  # a GIS goes by the grid alone
    return raster._replace(pixels=upright(raster.pixels, page.tags.valueof(ORIENTATION)))


def _has_grid(raster: Raster) -> bool:
    return raster.spacing is not None or raster.mirrored is not None


def _has_only_a_unit(page: TiffPage) -> bool:
    """Feet, say, with no coordinate system. GDAL reports metres then."""
    # tifffile's `geotiff_tags` would take as long to import its tables as a small scan does.
    directory = np.ravel(page.tags.valueof(_GEO_KEYS, ())).tolist()
    keys = dict(zip(directory[4::4], directory[7::4], strict=False))
    return bool(
        keys.get(_LINEAR_UNITS, _METRE) != _METRE
        and _GEOGRAPHIC_TYPE not in keys
        and keys.get(_PROJECTED_TYPE, _USER_DEFINED) == _USER_DEFINED
    )


def _array_as_pages(tiff: TiffFile, options: ReadOptions) -> Pixels | None:
    """An array whose pages may not be chips, such as H×W×2.

    tifffile.imwrite and ImageJ split arrays into pages, and note the shape on the first.
    """
    if not tiff.pages or not _is_split(tiff.pages.first, options):
        return None
    series, *others = tiff.series
    if others or not _may_be_bands(series.shape, options):
        return None
    stack = is_stack(series.shape, series.dtype, options)
    if stack and series.ndim == 3 and counts_first(series.shape):
        return None
    check_bytes(series.nbytes, "the array")
    for page in series.pages:
        _check(cast(TiffPage, page).aspage(), options)
    return series.asarray(maxworkers=1)


def _is_split(first: TiffPage, options: ReadOptions) -> bool:
    if first.samplesperpixel > 1:
        return False
    if note := _note(first):
        return _may_be_bands(note["shape"], options)
    return first.is_imagej and "channels=" in first.description


def _may_be_bands(shape: Sequence[int], options: ReadOptions) -> bool:
    return len(shape) == 3 or (len(shape) == 4 and options.bands > 1 and 1 not in shape[1:])


def _note(page: TiffPage) -> dict[str, Any]:
    """What tifffile.imwrite noted about its array, if it wrote the page."""
    noted = page.description.startswith(('{"shape":', '{"truncated":', f'{{"{METADATA_KEY}":'))
    return dict(json.loads(page.description)) if noted else {}


def _planes(tiff: TiffFile, page: TiffPage) -> int:
    """ImageJ, and tifffile with `truncate`, describe one page and put the others after it."""
    if page.is_imagej:
        return int((tiff.imagej_metadata or {}).get("images", 1))
    if (note := _note(page)).get("truncated"):
        return int(math.prod(note["shape"]) // page.size)
    return 1


def _stack_in_one_page(page: TiffPage, count: int, options: ReadOptions) -> Iterator[NamedRaster]:
    _check(page, options)
    if not page.is_final or page.dtype is None or _needs_gdal(page):
        raise ValueError(f"it claims {count:,} images and describes one")
    handle, dtype = page.parent.filehandle, page.dtype.newbyteorder(page.parent.byteorder)
    for index in range(count):
        handle.seek(page.dataoffsets[0] + index * page.nbytes)
        if len(data := handle.read(page.nbytes)) < page.nbytes:
            cause = f"the stack is truncated after {index:,} of {count:,} chips"
            yield f"[{index}]", InvalidChipError(cause)
            return
        planes = np.frombuffer(data, dtype).astype(page.dtype).reshape(page.shaped)
        yield f"[{index}]", _raster(_interleaved(planes), page, None, options)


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


def _check(page: TiffPage, options: ReadOptions | None) -> None:
    """Without `options` the page is read by window, and may be of any size."""
    if page.dtype is None or page.imagedepth != 1:
        raise InvalidChipError("it is a TIFF volume, or has a sample type that is not read")
    if options:
        pixel_bytes = page.samplesperpixel * page.dtype.itemsize
        check_image(page.imagelength, page.imagewidth, options, pixel_bytes)
    if not page.is_mask:
        _check_colours(page, page.dtype)
    if options or not page.is_final:
        check_bytes(math.prod(page.chunks) * page.dtype.itemsize, "one tile")
    # tifffile would put zeros in place of what is missing.
    ends = [a + b for a, b in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if len(ends) < math.prod(page.chunked) or max(ends) > page.parent.filehandle.size:
        raise ValueError("part of its pixels is missing")


def _stored(page: TiffPage, options: ReadOptions) -> Pixels:
    """H×W×samples, however the file interleaves them."""
    _check(page, options)
    return _interleaved(page.asarray(squeeze=False, maxworkers=1))


def _stored_mask(mask: TiffPage | None, options: ReadOptions) -> Pixels | None:
    return None if mask is None else _stored(mask, options)


def _interleaved(planes: Pixels) -> Pixels:
    return np.moveaxis(planes[:, 0], 0, 2).reshape(*planes.shape[2:4], -1)


def _raster(stored: Pixels, page: TiffPage, valid: Pixels | None, options: ReadOptions) -> Raster:
    declared = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHA
    if declared and is_alpha(stored.dtype, stored.shape[2], options):
        stored = without_alpha(stored)
    pixels = _brightness(np.asarray(stored), page)
    if valid is not None or type(stored) is not np.ndarray:
        missing = np.ma.getmaskarray(stored) | (valid is not None and valid == 0)
        pixels = masked(pixels, np.broadcast_to(missing, pixels.shape))
    pixels = upright(pixels, page.tags.valueof(ORIENTATION))
    if METADATA_KEY not in page.description or not (stated := _note(page).get(METADATA_KEY)):
        return Raster(pixels)
    return Raster(pixels, *msgspec.convert(stated, _Stated))


def chip_file(raster: Raster) -> bytes:
    """A TIFF of H×W or H×W×C pixels, read back with their scale, spacing and orientation."""
    file = io.BytesIO()
    stated = raster.scale, raster.spacing, raster.direction, raster.mirrored
    imwrite(
        file,
        raster.pixels,
        photometric="minisblack",
        planarconfig="contig" if raster.pixels.ndim == 3 else None,
        metadata={METADATA_KEY: stated},
    )
    return file.getvalue()


def _check_colours(page: TiffPage, dtype: "np.dtype[Any]") -> None:
    check_type(dtype)
    kind = page.photometric
    if not (
        _is_plain(page)
        or (kind == PHOTOMETRIC.MINISWHITE and dtype.kind == "u")
        or (kind == PHOTOMETRIC.PALETTE and page.colormap is not None)
    ):
        name = getattr(kind, "name", kind)
        raise InvalidChipError(f"it is a {name} TIFF of {dtype}: save it as grey")


def _is_plain(page: TiffPage) -> bool:
    # tifffile reads a missing tag as white-is-zero, and turns a JPEG's YCbCr into RGB.
    is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    return page.photometric in _PLAIN or is_jpeg or "PhotometricInterpretation" not in page.tags


def _brightness(stored: Pixels, page: TiffPage) -> Pixels:
    """The values that the stored ones stand for."""
    if _is_plain(page):
        return stored
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return stored ^ ((1 << page.bitspersample) - 1)
    colours = np.transpose(cast(Pixels, page.colormap))
    # An 8-bit palette is stored as it is, or times 256 or 257.
    for step in (257, 256, 1):
        if not (colours % step).any() and colours.max() // step < 256:
            colours = (colours // step).astype(np.uint8)
            break
    return colours[stored[..., 0]]
