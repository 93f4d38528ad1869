"""Put a description into an ONNX model."""

import base64

import onnx

from sar_runtime.description import METADATA_KEY, Description
from sar_runtime.model.file import CHECKSUM_KEY, FINDER_KEY, ModelFile, checksum


def stamp(content: bytes, description: Description, finder: bytes | None = None) -> ModelFile:
    """The serialised model `content`, carrying this description and a checksum to match.

    It keeps the finder that it has, unless given the ONNX model of another.
    """
    model = onnx.load_from_string(content)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    metadata[METADATA_KEY] = description.to_json()
    if finder:
        metadata[FINDER_KEY] = base64.b64encode(finder).decode()
    metadata[CHECKSUM_KEY] = checksum(model.SerializeToString(), metadata)
    onnx.helper.set_model_props(model, metadata)
    return ModelFile.parse(model.SerializeToString())
