"""Files of weights: ours, and other people's state dicts, safetensors and pickled models."""
