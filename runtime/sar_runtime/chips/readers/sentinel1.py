"""What a Sentinel-1 annotation says about its measurement, GRD or SLC."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from rasterio.crs import CRS

from sar_runtime.chips.limits import check_bytes
from sar_runtime.chips.readers import stated_spacing
from sar_runtime.chips.readers.grid import ControlPoints, Geometry
from sar_runtime.errors import InvalidChipError

RADAR_GEOMETRY = Geometry(direction=90.0, mirrored=True)
"""Range grows to the right and time downwards. As the radar looks right, that is a mirror image."""


class Annotation(NamedTuple):
    geometry: Geometry
    points: ControlPoints | None


def read_annotation(path: Path, shape: tuple[int, int]) -> Annotation | None:
    """None if the XML is of another kind, or the image was cut or resampled since."""
    check_bytes(path.stat().st_size, "its annotation")
    try:
        product = ElementTree.parse(path).getroot()
        if (image := product.find("imageAnnotation/imageInformation")) is None:
            return None
        size = tuple(int(image.findtext(f"numberOf{axis}", "")) for axis in ("Lines", "Samples"))
        grid = np.array(
            [
                [float(point.findtext(k, "")) for k in ("pixel", "line", "longitude", "latitude")]
                for point in product.iterfind("geolocationGrid/*/geolocationGridPoint")
            ]
        )
    except (ElementTree.ParseError, ValueError) as error:
        raise InvalidChipError(f"its annotation {path.name} is damaged ({error})") from error
    if size != shape:
        return None
    spacing = stated_spacing(*(image.findtext(f"{k}PixelSpacing") for k in ("azimuth", "range")))
    # The annotation counts from the first pixel's centre.
    points = (
        ControlPoints(grid[:, :2] + 0.5, grid[:, 2:], CRS.from_epsg(4326)) if len(grid) else None
    )
    return Annotation(RADAR_GEOMETRY._replace(spacing=spacing), points)
