"""Formats that hold images and are not read. They are named, so that no class goes missing."""

import re
from typing import NamedTuple

_PNG = "save it as PNG or TIFF"
_GEOTIFF = "convert it to GeoTIFF, as with gdal_translate"


class Unread(NamedTuple):
    name: str
    signature: bytes
    advice: str
    side_file: bool = False
    """Whether it only points to an image in another file, and is passed over in a folder."""

    @property
    def cause(self) -> str:
        return f"it is {self.name}, which is not read: {self.advice}"


NETCDF = Unread("a NetCDF file", rb"CDF[\x01\x02\x05]", _GEOTIFF)
UNREAD = (
    Unread("a GIF", rb"GIF8[79]a", _PNG),
    Unread("a WebP image", rb"RIFF.{4}WEBP", _PNG),
    Unread("an AVIF or HEIF image", rb".{4}ftyp(?:avif|hei[cx]|mif1)", _PNG),
    Unread("a JPEG XL image", rb"\0\0\0\x0cJXL ", _PNG),
    Unread("a Sun raster", rb"\x59\xa6\x6a\x95", _PNG),
    Unread("a PFM image", rb"P[Ff]\s+\d+\s+\d+\s", "save it as TIFF"),
    NETCDF,
    Unread("an HDF4 file", rb"\x0e\x03\x13\x01", _GEOTIFF),
    Unread("a FITS image", rb"SIMPLE  = ", _GEOTIFF),
    Unread("an ERDAS Imagine file", rb"EHFA_HEADER_TAG", _GEOTIFF),
    Unread("a CEOS image", rb"\0\0\0\x01[\x32\x3f]\xc0\x12\x12", _GEOTIFF),
    Unread("a COSAR image", rb".{28}CSAR\0", _GEOTIFF),
    Unread("an Envisat product", rb'PRODUCT="(?:ASA|SAR)_', _GEOTIFF),
    Unread("CPHD phase history", rb"CPHD/\d", "form a SICD from it"),
    Unread("a zipped Sentinel-1 product", rb"PK\x03\x04.{26}[^\0]*?\.SAFE/", "unpack it"),
    Unread("a GDAL virtual raster", rb"\s*<VRTDataset", _GEOTIFF, side_file=True),
    Unread("an ENVI header", rb"ENVI\s*\n", "name the data file beside it", side_file=True),
)


def unread(head: bytes) -> Unread | None:
    """The format of a file that starts with these bytes."""
    return next((row for row in UNREAD if re.match(row.signature, head, re.DOTALL)), None)
