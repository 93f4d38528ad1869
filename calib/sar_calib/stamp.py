"""Put a description into an ONNX model."""

import onnx

from sar_runtime.description import METADATA_KEY, Description
from sar_runtime.model.file import CHECKSUM_KEY, ModelFile, checksum


def stamp(content: bytes, description: Description) -> ModelFile:
    """The serialised model `content`, carrying this description and a checksum to match."""
    model = onnx.load_from_string(content)
    text = description.to_json()
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    metadata |= {METADATA_KEY: text, CHECKSUM_KEY: checksum(model.SerializeToString(), text)}
    onnx.helper.set_model_props(model, metadata)
    return ModelFile.parse(model.SerializeToString())
