"""Removing a JPEG's metadata, which may say where the photo was taken. The compressed pixels are left as they are."""

import re

# In compressed data, 0xFF is followed by a zero or a restart number. Anything else is a marker.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_END_OF_IMAGE, _SCAN, _COMMENT = 0xD9, 0xDA, 0xFE
_APPLICATION_SEGMENTS = range(0xE0, 0xF0)
_BETWEEN_SCANS = {0xC4, 0xCC, _SCAN, 0xDB, 0xDC, 0xDD, *_APPLICATION_SEGMENTS, _COMMENT}
# The application segments that say how to read the colours.
_KEPT_PREFIXES = (b"JFIF\0", b"ICC_PROFILE\0", b"Adobe")


def without_metadata(jpeg: bytes) -> bytes:
    """EXIF, XMP, IPTC and comments go, and so does whatever follows the image, such as a phone's video clip."""
    kept: list[bytes] = []
    start, position, has_pixels = 0, 2, False
    while marker := _MARKER.search(jpeg, position):
        at, kind = marker.start(), marker[0][1]
        if kind == _END_OF_IMAGE:
            return b"".join([*kept, jpeg[start : at + 2]])
        position = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        is_segment = kind in _BETWEEN_SCANS and (kind == _SCAN or jpeg[position : position + 1] == b"\xff")
        if has_pixels and not is_segment:  # the end marker is missing, and this is a part of what follows the image
            return b"".join([*kept, jpeg[start:at]])
        has_pixels |= kind == _SCAN
        if kind == _COMMENT or (kind in _APPLICATION_SEGMENTS and not jpeg.startswith(_KEPT_PREFIXES, at + 4)):
            kept.append(jpeg[start:at])
            start = position
    return b"".join([*kept, jpeg[start:]])
