"""Where TensorRT's engines and kernel timings are kept between runs."""

import hashlib
import os
import re
from pathlib import Path

from sar_runtime.model.file import graph_hash
from sar_runtime.model.runnable import Runnable
from sar_runtime.writing.atomic import require_writable, write_atomically

_DIGEST_BYTES = 32


def cache_folder(chosen: Path | None) -> Path:
    if folder := chosen or os.environ.get("SAR_EDGE_CACHE"):
        return Path(folder)
    import platformdirs

    return platformdirs.user_cache_path("sar-edge", appauthor=False)


def has_engine(model: Runnable, chosen: Path | None) -> bool:
    """Whether the model has an engine for any GPU: known without loading TensorRT."""
    return any(cache_folder(chosen).glob(f"{graph_hash(model.content)}-*.engine"))


class CacheFile:
    """A file of the cache. Its SHA-256 follows the content: TensorRT may crash on a bad engine."""

    def __init__(self, folder: Path | None, kind: str, *key: str) -> None:
        name = re.sub(r"[^\w.]+", "-", " ".join(key), flags=re.ASCII)
        self.path = cache_folder(folder) / f"{name}.{kind}"

    def read(self) -> bytes | None:
        """The content, or None if it is missing or damaged."""
        try:
            stored = self.path.read_bytes()
        except FileNotFoundError:
            return None
        content, digest = stored[:-_DIGEST_BYTES], stored[-_DIGEST_BYTES:]
        return content if hashlib.sha256(content).digest() == digest else None

    def prepare(self) -> None:
        """Make the folder, and fail now if `write` would."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        require_writable(self.path)

    def write(self, content: bytes) -> None:
        write_atomically(self.path, content + hashlib.sha256(content).digest())
