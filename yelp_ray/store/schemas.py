"""The columns of the store's tables. `photo` is always a content hash."""

import pyarrow as pa

PHOTOS_PER_FILE = 256
SCORES_PER_FILE = 16_384

_TEXT = pa.string()


def _list_of(item: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", item))  # the name that Parquet gives back


PHOTOS = pa.schema({"photo": _TEXT, "width": pa.int32(), "height": pa.int32(), "jpeg": pa.binary()})

# `stamp` is the size and modification time that the file had when it was read.
FILES = pa.schema({"file": _TEXT, "stamp": _TEXT, "photo": _TEXT})
REJECTS = pa.schema({"file": _TEXT, "stamp": _TEXT, "photo_id": _TEXT, "reason": _TEXT})

# `photo` is null where the file was rejected.
LINKS = pa.schema({"business_id": _TEXT, "photo_id": _TEXT, "photo": _TEXT})

# `labels` is null for a business without labels, and one of its values is null where that label is unknown.
BUSINESSES = pa.schema({"business_id": _TEXT, "labels": pa.map_(_TEXT, pa.bool_())})

# Only businesses that got their labels after the store's first labels. `ingest` grows with time.
LABELLED_SINCE = pa.schema({"business_id": _TEXT, "ingest": pa.int64()})

# `embedding` holds little-endian float16 values, a type that Delta lacks.
SCORES = pa.schema({"photo": _TEXT, "probabilities": _list_of(pa.float32()), "embedding": pa.binary()})

PREDICTIONS = pa.schema(
    {
        "business_id": _TEXT,
        "labels": _list_of(_TEXT),
        "probabilities": _list_of(pa.float32()),
        "photos": pa.int32(),
        "fallback": pa.bool_(),
        "model": _TEXT,
        "label_names": _list_of(_TEXT),  # of each position in `probabilities`
        "unvalidated": _list_of(_TEXT),  # the model's labels that had too few answers to check
        "unsure": _list_of(_TEXT),  # under a promise of precision, the labels that are neither yes nor no
    }
)

# The published predictions again, with a row for each business and label.
DECISIONS = pa.schema(
    {
        "business_id": _TEXT,
        "label": _TEXT,
        "probability": pa.float32(),
        "decision": _TEXT,
        "known": _TEXT,
        "photos": pa.int32(),
        "model": _TEXT,
    }
)

# Both answers are 1, 0, or null for unknown. `replaces` is the source's, at the time of the review.
REVIEWS = pa.schema({"business_id": _TEXT, "label": _TEXT, "answer": pa.float64(), "replaces": pa.float64()})

SERVING = pa.schema({"model": _TEXT})
