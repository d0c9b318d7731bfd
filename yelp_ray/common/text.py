"""Text from users: decoding it, and keeping spreadsheets from running it as a formula."""

import charset_normalizer

from yelp_ray.common.errors import InputError

FORMULA_START = r"[-=+@]"
"""A spreadsheet takes a cell that starts like this for a formula."""


def decode_text(file: object, content: bytes) -> str:
    decoded = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{file} is not a text file. Save it as UTF-8.")
    return str(decoded)
