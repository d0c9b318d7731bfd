"""Where each photo's bytes lie in a Parquet file, so that one can be read without its neighbours.

Parquet's smallest unit is a page, which holds many photos. But the column is neither compressed nor dictionary-encoded,
so each JPEG stands in the file as it is. Their offsets go into the footer's metadata, which other readers ignore.
"""

import json
import struct

import numpy as np
import pyarrow as pa

METADATA_KEY = "jpeg_byte_ranges"
COLUMN = "jpeg"
_PREFIX_BYTES = 32


def find_ranges(content: bytes, jpegs: pa.ChunkedArray) -> np.ndarray:
    """The offset and size of each value of this column, in the file that holds it."""
    ranges, position = np.empty((len(jpegs), 2), np.int64), 0
    for row, value in enumerate(jpegs):
        jpeg = value.as_buffer()
        # Parquet puts a value's length before it.
        offset = content.index(struct.pack("<I", jpeg.size) + jpeg[:_PREFIX_BYTES].to_pybytes(), position) + 4
        ranges[row], position = (offset, jpeg.size), offset + jpeg.size
    return ranges


def to_metadata(ranges: np.ndarray) -> dict[str, str]:
    return {METADATA_KEY: json.dumps(ranges.tolist(), separators=(",", ":"))}


def from_metadata(metadata: dict[bytes, bytes] | None) -> np.ndarray | None:
    """None for a file of format 1."""
    text = (metadata or {}).get(METADATA_KEY.encode())
    return None if text is None else np.array(json.loads(text), np.int64).reshape(-1, 2)
