"""NumPy archives. Unless one is named, every array of two or more dimensions holds chips."""

import zipfile
from collections.abc import Iterator
from typing import BinaryIO

from sar_runtime.chips.limits import MAX_BYTES
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, fault
from sar_runtime.chips.readers.npy import read_body, read_header
from sar_runtime.chips.readers.variables import named
from sar_runtime.errors import InvalidChipError

MAX_RATIO = 100
"""Speckle hardly compresses, so an archive that unpacks to more than this is a bomb."""


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    packed = file.seek(0, 2)
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if options.variable is not None:
            by_name = {member.filename.removesuffix(".npy"): member for member in members}
            members = [by_name[named(by_name, options.variable)]]
        unpacked = sum(member.file_size for member in members)
        if unpacked > max(MAX_BYTES, MAX_RATIO * packed):
            raise InvalidChipError(
                f"it unpacks from {packed:,} to {unpacked:,} bytes: "
                f"over {MAX_BYTES >> 20} MiB, the limit is {MAX_RATIO} times"
            )
        found, pickled = False, False
        for member in members:
            key = f"[{member.filename.removesuffix('.npy')}]" if len(members) > 1 else ""
            try:
                # zipfile unpacks the other methods without a bound.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise InvalidChipError("it is not compressed as numpy.savez_compressed does")
                with archive.open(member) as stream:
                    header = read_header(stream)
                    if (
                        len(header.shape) < 2 and options.variable is None
                    ):  # labels, names or angles
                        pickled |= header.dtype.hasobject
                        continue
                    found = True
                    for label, raster in read_body(stream, header, options):
                        yield key + label, raster
            except Exception as error:
                found = True
                yield key, fault(error, "NPZ")
        if not found:
            note = " (pickles are never loaded)" if pickled else ""
            raise InvalidChipError(f"it holds no array of two or more dimensions{note}")
