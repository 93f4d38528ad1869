"""From a calibrated network to a verified ONNX graph."""
