"""Cached frames as augmented, packed batches."""
