"""Folders of known and unknown chips, and what a model answers to them."""
