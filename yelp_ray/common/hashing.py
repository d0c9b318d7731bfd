"""Stable hashes: of photos, of configurations, and of ids in place of random draws."""

import hashlib
import json
from collections.abc import Iterable

import numpy as np


def content_hash(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def short_id(*parts: object) -> str:
    """A short, stable id for any JSON-serialisable values."""
    return content_hash(json.dumps(parts, sort_keys=True).encode())[:12]


def uniform(keys: Iterable[str], salt: str) -> np.ndarray:
    """A number in [0, 1) for each key, which depends on nothing but the key and the salt."""
    digests = b"".join(hashlib.sha256(f"{salt}\0{key}".encode()).digest()[:4] for key in keys)
    return np.frombuffer(digests, ">u4") / 2**32
