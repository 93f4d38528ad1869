"""Fetch the SAR-OOD benchmark (Zhou et al. 2024) from its authors' repository, and check it."""

import gzip
import hashlib
import http.client
import io
import logging
import re
import shutil
import tarfile
import tempfile
import urllib.request
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sar_runtime.errors import CheckError, SarError

_log = logging.getLogger(__name__)
COMMIT = "3be1eb44496ed375af56ef71126405bd8d216508"
URL = f"https://github.com/Xiaoyan-Zhou/UMSE-SAR-OOD-Detection/archive/{COMMIT}.tar.gz"
MAX_BYTES = 2 * 2**30
_TIMEOUT_SECONDS = 60
_SUFFIXES = (".jpeg", ".jpg", ".png", ".tif", ".tiff")
_CLASS_NAMES = {"BTR70(SN_C71)": "BTR70", "T72(SN_132)": "T72"}
_CLASS_AND_FILE = re.compile(r"(\w[\w .()+-]*)/(\w[\w .()+-]*)")


@dataclass(frozen=True)
class Part:
    """One folder of class folders."""

    upstream: str
    """Where it lies in the repository's SAR-OOD-Data."""
    folder: str
    count: int
    digest: str
    """Its `content_digest`."""


PARTS = (
    Part(
        "MSTAR/SOC/train",
        "mstar/train",
        2747,
        "7eaf62d36e67e89f0d62040a54d593751be19ed3510b31a9487e45570105e39b",
    ),
    Part(
        "MSTAR/SOC/test",
        "mstar/test",
        2425,
        "f392907823b21ca06a7415aefcfce939cdc9057100520bbf61a74f6702b76d46",
    ),
    Part(
        "SAMPLE",
        "unknown/SAMPLE",
        690,
        "0c5b7ca5bda1dec3f70c0d35ec9688edf591c3ed596fc1c2f850869d9bd6b474",
    ),
    Part(
        "AIRPLANE/SAR-ACD-main",
        "unknown/SAR-ACD",
        3032,
        "c6fd507bc302529b890ccdc1f61cefabdbc1bd0296aa6a84cce9e44bd94818b1",
    ),
    Part(
        "SHIP/FUSAR-ship",
        "unknown/FUSAR-ship",
        1110,
        "16ea8da5bcd55963e5275c48bbc1e7c22148424a8534d007378c73d5a701ce6a",
    ),
)


def download(folder: Path, url: str = URL) -> Path:
    """Put the checked benchmark at folder/sar-ood in one step, and return that path.

    `url` is a .tar.gz of the repository. A copy that is already there is only checked.
    """
    target = folder / "sar-ood"
    if target.exists():
        _log.info(f"{target} exists: checking it, and changing nothing")
        check(target, PARTS)
        return target
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".sar-ood-", folder) as scratch:
        staged = Path(scratch, target.name)
        _log.info(f"fetching {url}")
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                _unpack(response, staged)
        except (
            OSError,
            EOFError,
            ValueError,
            http.client.HTTPException,
            tarfile.TarError,
            zlib.error,
        ) as error:
            raise SarError(f"cannot download {url}: {error}") from error
        check(staged, PARTS)
        staged.rename(target)
    return target


def check(root: Path, parts: Sequence[Part]) -> None:
    """Raise CheckError unless each of these parts below `root` has its count and digest."""
    for part in parts:
        chips = [path for path in (root / part.folder).glob("*/*") if _is_chip(path.name)]
        if len(chips) != part.count:
            raise CheckError(
                f"{part.folder} has {len(chips)} chips, and the benchmark has {part.count}"
            )
        if content_digest(chips) != part.digest:
            raise CheckError(f"the chips of {part.folder} differ from the benchmark's")


def content_digest(chips: Sequence[Path]) -> str:
    """SHA-256 over each file's class and bytes, whatever the files' names and order."""
    lines = (f"{p.parent.name} {hashlib.sha256(p.read_bytes()).hexdigest()}\n" for p in chips)
    return hashlib.sha256("".join(sorted(lines)).encode(errors="replace")).hexdigest()


def _is_chip(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not name.startswith(".")


def _unpack(response: Any, root: Path) -> None:
    """Write the benchmark's chips as they stream past. Nothing else in the archive is written."""
    stream = _Limited(gzip.GzipFile(fileobj=_Limited(response)))
    counts: Counter[Part] = Counter()
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            name = member.name.partition("/SAR-OOD-Data/")[2]
            part = next((p for p in PARTS if name.startswith(f"{p.upstream}/")), None)
            if part is None or not _is_chip(name.rpartition("/")[2]):
                continue
            match = _CLASS_AND_FILE.fullmatch(name.removeprefix(f"{part.upstream}/"))
            # A sparse member would grow on disk without passing through the size limit.
            if not match or not member.isfile() or member.issparse():
                raise CheckError(f"{member.name} is not a plain file in a class folder")
            counts[part] += 1
            if counts[part] == 1:
                _log.info(f"receiving {part.folder}")
            if counts[part] > part.count:
                raise CheckError(f"{part.folder} has more than the benchmark's {part.count} chips")
            path = root / part.folder / _CLASS_NAMES.get(match[1], match[1]) / match[2]
            path.parent.mkdir(parents=True, exist_ok=True)
            content = archive.extractfile(member)
            assert content is not None
            with path.open("xb") as file:
                shutil.copyfileobj(content, file)
    # gzip compares its checksum only at the end of the stream.
    while stream.read(2**20):
        pass


class _Limited(io.BufferedIOBase):
    """A stream that refuses to give more than MAX_BYTES."""

    def __init__(self, source: io.BufferedIOBase) -> None:
        self._source, self._left = source, MAX_BYTES

    def read(self, size: int | None = -1) -> bytes:
        content = self._source.read(size)
        self._left -= len(content)
        if self._left < 0:
            raise CheckError(f"the archive is larger than the limit of {MAX_BYTES:,} bytes")
        return content
