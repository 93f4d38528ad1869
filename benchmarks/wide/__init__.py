"""Every command, reader, stream and Python call at two sizes: `python -m benchmarks.wide`."""
