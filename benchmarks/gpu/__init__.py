"""Test and time sar-edge on a GPU. `.ci/gpu` runs it."""

import sar_runtime  # noqa: F401  (turns onnxruntime's telemetry off)
