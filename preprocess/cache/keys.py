"""Digests that name cache entries and runs."""

import json

import xxhash


def key_of(*values: object) -> str:
    """A key for JSON values."""
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True).encode())


def content_digest(content: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(content)
