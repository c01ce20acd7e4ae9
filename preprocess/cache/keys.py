"""Digests that name cache entries and runs."""

import json
from collections.abc import Iterable
from pathlib import Path

import xxhash


def key_of(*values: object) -> str:
    """A key for JSON values."""
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True).encode())


def content_digest(content: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def source_digest(files: Iterable[Path]) -> str:
    """Read as text, so that a checkout's line endings do not count."""
    return key_of([file.read_text(encoding="utf-8") for file in sorted(files)])
