"""Looking up millions of texts. Pandas' own `isin` and `get_indexer` first turn each into a Python object."""

from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

Texts: TypeAlias = pd.Index | pd.Series | pa.ChunkedArray


def positions(wanted: Texts, among: Texts) -> np.ndarray:
    """The index of each wanted text's first occurrence in `among`, or -1."""
    return pc.index_in(_as_arrow(wanted), _as_arrow(among)).fill_null(-1).to_numpy()


def is_among(wanted: Texts, among: Texts) -> np.ndarray:
    return positions(wanted, among) >= 0


def _as_arrow(texts: Texts) -> pa.Array | pa.ChunkedArray:
    return (texts if isinstance(texts, pa.ChunkedArray) else pa.array(texts)).cast(pa.large_string())
