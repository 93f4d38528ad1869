"""Open an exported model with neither onnx nor onnxruntime, which a Jetson may not have."""

import base64
import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sar_runtime.description import METADATA_KEY, Description, Precision
from sar_runtime.errors import ModelError, option
from sar_runtime.model.finder import FinderFile
from sar_runtime.model.probes import check_probes
from sar_runtime.model.runnable import Run
from sar_runtime.model.wire import GRAPH, METADATA_PROPS, contents, texts

CHECKSUM_KEY = "sar_edge_sha256"
FINDER_KEY = "sar_edge_finder"
"""The metadata entry that holds the finder: Base64 of an ONNX model of its own."""
# Field numbers in ONNX's ModelProto and StringStringEntryProto.
_OPSET_IMPORT, _KEY, _VALUE = 8, 1, 2
_PROTOBUF_LIMIT = 2**31


@dataclass(frozen=True)
class ModelFile:
    """The bytes of an ONNX file, checked, with the description that they carry."""

    content: bytes = field(repr=False)
    description: Description = field(repr=False)
    hash: str
    """A short hash of the graphs and the description, which names the model in results."""

    @property
    def probed(self) -> tuple[str, ...]:
        return tuple(self.description.answer_outputs)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.description.chip.shape

    @property
    def batch(self) -> int | None:
        return self.description.batch

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.description.outputs

    @property
    def saturates(self) -> bool:
        return self.description.saturates

    @property
    def precision(self) -> Precision:
        return self.description.precision

    def check(self, run: Run, sizes: Sequence[int] = ()) -> float | None:
        return check_probes(self.description, run, sizes)

    def finder(self) -> FinderFile:
        """Raises ModelError, with advice, if the model has none."""
        if self.description.finder is None:
            raise ModelError(
                "this model has no finder, so it cannot scan scenes: export it again with "
                f"sar-export and {option('finder_steps', 3000)}, and give {option('data')} if its "
                "training chips have moved"
            )
        try:
            content = base64.b64decode(read_metadata(self.content)[FINDER_KEY])
        except (KeyError, ValueError) as error:
            raise ModelError("the model's finder is missing or damaged") from error
        return FinderFile(content, self.description.finder)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "ModelFile":
        file = Path(path)
        try:
            if file.stat().st_size >= _PROTOBUF_LIMIT:
                raise ModelError("it is larger than an ONNX file can be (2 GiB)")
            if not file.is_file():
                raise ModelError("it is not a regular file")
            return cls.parse(file.read_bytes())
        except OSError as error:
            raise ModelError(f"cannot use {path}: {error.strerror}") from error
        except ModelError as error:
            raise ModelError(f"cannot use {path}: {error}") from error

    @classmethod
    def parse(cls, content: bytes) -> "ModelFile":
        if content.startswith(b"PK"):
            raise ModelError("it looks like a checkpoint: make an ONNX file of it with sar-export")
        metadata = read_metadata(content)
        if METADATA_KEY not in metadata:
            raise ModelError("it has no sar-edge description: it is cut short or not sar-export's")
        description = Description.from_json(metadata[METADATA_KEY])
        digest = checksum(content, metadata)
        if digest != metadata.get(CHECKSUM_KEY):
            raise ModelError("it was damaged or edited after export (its checksum differs)")
        return cls(content, description, digest[:12])


def checksum(content: bytes, metadata: Mapping[str, str]) -> str:
    """SHA-256 of a model's graphs and description. A flipped weight would still load and run."""
    digest = hashlib.sha256()
    for graph in contents(memoryview(content), GRAPH):
        digest.update(graph)
    for key in (METADATA_KEY, FINDER_KEY):
        digest.update(metadata.get(key, "").encode())
    return digest.hexdigest()


def graph_hash(content: bytes) -> str:
    """A short hash of what an engine is built from. A new threshold leaves it as it is."""
    digest = hashlib.sha256()
    for number in (GRAPH, _OPSET_IMPORT):
        for part in contents(memoryview(content), number):
            digest.update(part)
    return digest.hexdigest()[:12]


def read_metadata(content: bytes) -> dict[str, str]:
    """The `metadata_props` of a serialised ONNX model."""
    entries = contents(memoryview(content), METADATA_PROPS)
    return {"".join(texts(entry, _KEY)): "".join(texts(entry, _VALUE)) for entry in entries}
