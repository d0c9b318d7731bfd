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


def fingerprints(keys: Iterable[str], salt: str = "") -> np.ndarray:
    """A 64-bit number for each key, which depends on nothing but the key and the salt."""
    digests = b"".join(hashlib.sha256(f"{salt}\0{key}".encode()).digest()[:8] for key in keys)
    return np.frombuffer(digests, ">u8").astype(np.uint64)


def uniform(keys: Iterable[str], salt: str) -> np.ndarray:
    """Likewise, a number in [0, 1)."""
    return (fingerprints(keys, salt) >> 32) / 2**32


def photo_prefixes(photos: Iterable[str]) -> np.ndarray:
    """The first 32 bits of each content hash, which tell nearly all of a store's photos apart."""
    return np.frombuffer(bytes.fromhex("".join(photos)), "<u4")[::4].copy()
