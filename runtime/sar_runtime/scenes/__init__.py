"""Scan whole scenes: tiles, finding, merging and map coordinates."""
