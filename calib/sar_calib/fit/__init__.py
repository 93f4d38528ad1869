"""The part of calibration that runs in PyTorch: normalisation, scores and block selection."""

POWER = 0.25
"""Of evidence and FeatureNorm in the default score. More lets more unknown vehicles in, and less
more of the objects that are no vehicle."""
