"""A geospatial file through GDAL: opened with one driver, and read whole or by windows."""

import functools
import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sar_runtime.chips.layout import Pixels
from sar_runtime.chips.limits import check_bytes, check_image
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import Raster, beside, needing, picture
from sar_runtime.chips.readers.windows import Windows
from sar_runtime.description import Scale
from sar_runtime.errors import InvalidChipError

with needing("geo", "it is a geospatial file, which GDAL reads"):
    import rasterio
    from rasterio.enums import ColorInterp, MaskFlags
    from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
    from rasterio.session import DummySession

    from sar_runtime.chips.readers import grid, sentinel1

_SETTINGS = {
    # Otherwise GDAL lists the folder for every chip in it.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "GDAL_PAM_ENABLED": "YES",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",
    "GTIFF_IGNORE_READ_ERRORS": "NO",
    # Otherwise it takes a south-up ModelPixelScale for a writer's mistake, and says so.
    "GTIFF_HONOUR_NEGATIVE_SCALEY": "YES",
}
_STRIP_BYTES, _CACHE_BYTES = 16 << 20, 4 << 20
_opening = threading.Lock()  # warning filters belong to the process
_within = threading.local()


def read_chip(file: BinaryIO, driver: str, options: ReadOptions, page: int = 0) -> Raster:
    """A whole image, unless it is a scene."""
    with _gdal(), open_image(file, driver, options, page) as image:
        check_image(*image.shape, options)
        return image.read()


def windows(file: BinaryIO, driver: str, options: ReadOptions, page: int = 0) -> Iterator[Windows]:
    """The one image, which is open until the next is asked for. Its geometry is its centre's."""
    with open_image(file, driver, options, page) as image:
        geometry = functools.cache(image.geometry)

        def read(rows: slice, columns: slice) -> Raster:
            # No block is read twice, and GDAL would keep them in 5% of the machine's memory.
            with rasterio.Env(session=DummySession(), GDAL_CACHEMAX=_CACHE_BYTES):
                return Raster(image.pixels(rows, columns), image.scale, **geometry()._asdict())

        yield Windows(image.shape, read, image.block_rows, image)


@contextmanager
def open_image(
    file: BinaryIO, driver: str, options: ReadOptions, page: int = 0
) -> Iterator["GeoImage"]:
    """An image of any size. `page` is the byte offset of a TIFF's page, if it is not the first."""
    with ExitStack() as stack:
        path = beside.local_path(file)
        with _gdal():
            if path:
                _check_side_files(path)
                name = str(path)
            else:
                file.seek(0)
                name = stack.enter_context(rasterio.MemoryFile(file.read())).name
            with _opening, warnings.catch_warnings():
                warnings.simplefilter("ignore", NotGeoreferencedWarning)
                dataset = rasterio.open(
                    f"GTIFF_DIR:off:{page}:{name}" if page else name, driver=driver
                )
            stack.callback(dataset.close)
            # GDAL would open it, wherever it is, as soon as it looks for a mask.
            if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
                raise InvalidChipError(
                    "its metadata names another file for GDAL to open: remove OVERVIEW_FILE"
                )
            image = GeoImage(dataset, path, options)
            if driver == "ENVI":
                _check_length(dataset, file.seek(0, io.SEEK_END))
        yield image


class GeoImage:
    """An open image. Rows and columns count in it as a GIS shows it, so after any flip.

    One thread may use it at a time.
    """

    def __init__(self, dataset: Any, path: Path | None, options: ReadOptions) -> None:
        self._dataset = dataset
        self.shape: tuple[int, int] = dataset.shape
        self.crs = dataset.crs or None
        self.transform: Any = None
        """From (column, row) to the map, as an `affine.Affine`, if the file has a true grid."""
        self.points: grid.ControlPoints | None = None
        """Its control points, if it has those in place of a grid."""
        self.flipped = False, False
        """Whether the rows, and the columns, run the other way in the file."""
        self.scale: Scale | None = None
        self._stated: grid.Geometry | None = None
        self._pixel_bytes = _pixel_bytes(dataset)
        height, width = dataset.block_shapes[0]
        self.block_rows: int = height
        # GDAL reads a strip that is too large by its rows, and reports those as the blocks.
        check_bytes(height * width * self._pixel_bytes, "one tile")
        self._structure = dataset.tags(ns="IMAGE_STRUCTURE")
        self._alpha = dataset.colorinterp[-1] == ColorInterp.alpha and picture.is_alpha(
            _dtype(dataset), dataset.count, options
        )
        if grid.is_true(dataset.transform, self.crs, self.shape):
            self._take_grid(dataset.transform)
        else:
            self._take_points(path)

    def _take_grid(self, transform: Any) -> None:
        self.flipped = rows, columns = grid.flips(transform)
        a, b, x, d, e, y = transform[:6]
        height, width = self.shape
        if rows:
            b, x, e, y = -b, x + b * height, -e, y + e * height
        if columns:
            a, x, d, y = -a, x + a * width, -d, y + d * width
        self.transform = rasterio.Affine(a, b, x, d, e, y)

    def _take_points(self, path: Path | None) -> None:
        points, crs = self._dataset.gcps
        self.crs = crs if points else None
        if self.crs:
            table = np.array([(point.col, point.row, point.x, point.y) for point in points])
            self.points = grid.ControlPoints(table[:, :2], table[:, 2:], crs)
        xml = beside.annotation(path) if path else None
        if xml and (annotation := sentinel1.read_annotation(xml, self.shape)):
            self._stated, self.points = annotation.geometry, self.points or annotation.points
            self.crs = self.points.crs if self.points else None
            # A calibrated copy keeps the name, and has another type.
            if self._dataset.dtypes[0] in ("uint16", "complex_int16"):
                self.scale = "amplitude"

    def geometry(self, row: float | None = None, column: float | None = None) -> "grid.Geometry":
        """Spacing and orientation at one place, by default the centre."""
        row = self.shape[0] / 2 if row is None else row
        column = self.shape[1] / 2 if column is None else column
        if self._stated:
            return self._stated
        with _gdal():
            if self.transform is not None:
                return grid.of_transform(self.transform, self.crs, row, column)
            found = grid.of_points(self.points, row, column) if self.points else grid.Geometry()
            software = self._dataset.get_tag_item("TIFFTAG_SOFTWARE") or ""
        if found.mirrored and software.startswith("Sentinel-1 IPF"):
            return found._replace(direction=sentinel1.RADAR_GEOMETRY.direction)
        return found

    def read(self, rows: slice = slice(None), columns: slice = slice(None)) -> Raster:
        """A window's `pixels`, with the geometry at its centre."""
        pixels = self.pixels(rows, columns)
        spans = (range(n)[part] for n, part in zip(self.shape, (rows, columns), strict=True))
        centre = ((span.start + span.stop) / 2 for span in spans)
        return Raster(pixels, self.scale, **self.geometry(*centre)._asdict())

    def pixels(self, rows: slice, columns: slice) -> Pixels:
        """A window, as H×W×bands with no-data masked and the file's scale and offset applied.

        It holds what the same slices of the whole image would. They take no step.
        """
        spans = [range(n)[part] for n, part in zip(self.shape, (rows, columns), strict=True)]
        if not all(span and span.step == 1 for span in spans):
            raise ValueError(f"{rows} and {columns} are no window of an image of {self.shape}")
        check_bytes(len(spans[0]) * len(spans[1]) * self._pixel_bytes, "the image")
        down, across = (
            slice(n - span.stop, n - span.start) if flip else slice(span.start, span.stop)
            for n, span, flip in zip(self.shape, spans, self.flipped, strict=True)
        )
        with _gdal():
            stored = self._stored(down, across)
            missing = self._missing(stored, down, across)
            if self._alpha:
                stored, missing = stored[..., :-1], missing[..., :-1] | (stored[..., -1:] == 0)
            pixels = self._values(stored)
        pixels = picture.masked(pixels, np.broadcast_to(missing, pixels.shape))
        return pixels[:: -1 if self.flipped[0] else 1, :: -1 if self.flipped[1] else 1]

    def _stored(self, rows: slice, columns: slice) -> Pixels:
        bands: Pixels = self._dataset.read(window=_window(rows, columns))
        return np.moveaxis(bands, 0, 2)

    def _missing(self, stored: Pixels, rows: slice, columns: slice) -> Pixels:
        missing = np.zeros(stored.shape, bool)
        for band, value in enumerate(self._dataset.nodatavals):
            if value is None:
                continue
            same = picture.equals(stored[..., band], value)
            if picture.may_be_data(stored.dtype, value) and same.any():
                if same.shape == self.shape:
                    same = picture.Footprint([same]).outside()
                else:
                    same = self._footprint.outside(rows, columns)[..., band]
            missing[..., band] = same
        # GDAL also makes masks of no-data and of alpha, but not by the rules here.
        derived = {MaskFlags.all_valid, MaskFlags.alpha}
        for band, flags in enumerate(self._dataset.mask_flag_enums):
            if flags != [MaskFlags.nodata] and derived.isdisjoint(flags):
                valid = self._dataset.read_masks(band + 1, window=_window(rows, columns))
                missing[..., band] |= valid == 0
        if self._structure.get("COMPRESSION", "").startswith("LERC"):
            missing |= np.isnan(stored)  # how libtiff hands over LERC's own mask
        return missing

    @functools.cached_property
    def _footprint(self) -> picture.Footprint:
        """One pass over the image: a window cannot tell whether a run reaches the border."""
        height, width = self.shape
        step = max(1, _STRIP_BYTES // (width * self._pixel_bytes))
        values = [np.nan if value is None else value for value in self._dataset.nodatavals]
        strips = (
            self._stored(slice(top, min(top + step, height)), slice(0, width))
            for top in range(0, height, step)
        )
        return picture.Footprint(
            np.dstack([picture.equals(strip[..., band], v) for band, v in enumerate(values)])
            for strip in strips
        )

    def _values(self, stored: Pixels) -> Pixels:
        """The values that the stored ones stand for."""
        dataset, count = self._dataset, stored.shape[2]
        if self._structure.get("MINISWHITE") == "YES" and stored.dtype.kind == "u":
            bits = dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8 * stored.itemsize)
            stored = stored ^ ((1 << int(bits)) - 1)
        elif dataset.colorinterp[0] == ColorInterp.palette:
            colours = np.array(list(dataset.colormap(1).values()), np.uint8)
            return colours[stored[..., 0], :3]
        return picture.unscaled(stored, dataset.scales[:count], dataset.offsets[:count])


@contextmanager
def _gdal() -> Iterator[None]:
    """Our settings, which hold for one thread and must not outlast a call."""
    if getattr(_within, "settings", False):  # Setting them takes longer than reading a chip.
        yield
        return
    with rasterio.Env(session=DummySession(), **_SETTINGS):
        _within.settings = True
        try:
            yield
        except RasterioIOError as error:
            # rasterio's own words for a failed read only point to its cause.
            raise OSError(str(error.__cause__ or error)) from None
        finally:
            _within.settings = False


def _check_side_files(path: Path) -> None:
    """GDAL opens these with whichever driver takes them, and a VRT can name any file or address."""
    foreign = [
        side
        for side in beside.side_files(path, (".msk", ".ovr"))
        if not re.match(rb"II[*+]\0|MM\0[*+]", beside.start_of(side, 4))
    ] + [
        side
        for side in beside.side_files(path, (".aux",), (".aux",))
        if re.match(rb"(?i)EHFA_HEADER_TAG[^\0]", beside.start_of(side, 16))
    ]
    if foreign:
        raise InvalidChipError(f"its side file {foreign[0].name} is damaged or of another format")


def _check_length(dataset: Any, length: int) -> None:
    """GDAL would put zeros in place of what an ENVI file lacks."""
    header = {key.lower(): value for key, value in dataset.tags(ns="ENVI").items()}
    if header.get("file_compression", "0") != "0":
        raise InvalidChipError("it is a compressed ENVI file: convert it to GeoTIFF")
    size = dataset.height * dataset.width * _pixel_bytes(dataset)
    if (lacking := int(header.get("header_offset", 0)) + size - length) > 0:
        raise InvalidChipError(f"the ENVI file is truncated: {lacking:,} bytes are missing")


def _dtype(dataset: Any) -> "np.dtype[Any]":
    name: str = dataset.dtypes[0]
    return np.dtype("complex64" if name == "complex_int16" else name)


def _pixel_bytes(dataset: Any) -> int:
    return int(dataset.count * _dtype(dataset).itemsize)


def _window(rows: slice, columns: slice) -> tuple[tuple[int, int], tuple[int, int]]:
    return (rows.start, rows.stop), (columns.start, columns.stop)
