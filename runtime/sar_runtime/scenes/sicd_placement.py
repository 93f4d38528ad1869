"""The placement of a SICD, by the standard's projection from range and Doppler to the ground."""

from xml.etree import ElementTree

import numpy as np

from sar_runtime.chips.readers import needing
from sar_runtime.chips.readers.sicd import xml_text
from sar_runtime.scenes.coordinates import Placement
from sar_runtime.scenes.features import Doubles

with needing("sicd", "it is a SICD", ", on Python 3.11 or later"):
    from lxml import etree  # type: ignore[import-untyped]
    from sarkit import sicd, wgs84

_SAME_PROJECTION = "urn:SICD:1.2.1"
"""What a version that sarkit does not list is read as. The centre point shows if that holds."""
_MAX_MISS = 10.0
"""Metres between the centre point as the file states it and as it is projected."""


def of_sicd(xml: ElementTree.Element) -> Placement | None:
    """None if the collection geometry is absent, or misses its own centre point.

    The ground is taken to be level, at the height of that point above the ellipsoid.
    """
    try:
        placement = _Projection(xml)
        centre = _numbers(xml, "ImageData/SCPPixel/", "Row", "Col") - placement.first
        miss = placement.ground(centre[None]) - _numbers(xml, "GeoData/SCP/ECF/", *"XYZ")
    except Exception:  # sarkit raises nearly anything for an element that is missing
        return None
    return placement if np.linalg.norm(miss) <= _MAX_MISS else None


class _Projection(Placement):
    def __init__(self, xml: ElementTree.Element) -> None:
        height, width = _numbers(xml, "ImageData/Num", "Rows", "Cols")
        super().__init__((int(height), int(width)))
        self.first = _numbers(xml, "ImageData/First", "Row", "Col")
        """Where a cropped file starts in the full image, in which the projection counts."""
        (self._height,) = _numbers(xml, "GeoData/SCP/LLH/", "HAE")
        text, version = ElementTree.tostring(xml), xml.tag[1:].partition("}")[0]
        if version and version not in sicd.VERSION_INFO:
            text = text.replace(version.encode(), _SAME_PROJECTION.encode())
        self._xml = etree.fromstring(text).getroottree()

    def ground(self, pixels: Doubles) -> Doubles:
        """N×3 Earth-centred metres."""
        with np.errstate(all="ignore"):
            metres = sicd.rowcol_to_xrowycol(self._xml, pixels + self.first)
            ground: Doubles = sicd.image_to_constant_hae_surface(
                self._xml, metres, self._height, delta_hae_max=0.01, nlim=10
            )[0]
        return ground

    def _degrees(self, pixels: Doubles) -> Doubles:
        places: Doubles = wgs84.cartesian_to_geodetic(self.ground(pixels))[:, 1::-1]
        return places

    def _pixels(self, places: Doubles) -> Doubles:
        geodetic = np.column_stack([places[:, ::-1], np.full(len(places), self._height)])
        with np.errstate(all="ignore"):
            metres = sicd.scene_to_image(self._xml, wgs84.geodetic_to_cartesian(geodetic))[0]
        pixels: Doubles = sicd.xrowycol_to_rowcol(self._xml, metres) - self.first
        return pixels


def _numbers(xml: ElementTree.Element, start: str, *ends: str) -> Doubles:
    return np.array([float(xml_text(xml, start + end) or "") for end in ends])
