"""The exported file: its checksum, threshold, probes and weaknesses."""
