"""What the report says about the data."""

from typing import Any

import numpy as np
import pandas as pd

from yelp_ray.business.split import Split
from yelp_ray.store.catalog import Catalog
from yelp_ray.validation.quality import size_class

MAX_CORRELATED_LABELS = 40
REJECTS_SHOWN = 10


def _size_name(size: int) -> str:
    return f"{size:,}" if size < 2 else f"{size:,}\N{EN DASH}{2 * size - 1:,}"


def data_facts(catalog: Catalog, split: Split) -> dict[str, Any]:
    sizes = np.bincount(catalog.pairs["business"], minlength=len(catalog.truth))
    every = {"train": split.train, "dev": split.dev, "holdout": split.holdout, "unlabelled": ~catalog.labelled}
    groups = {name: rows for name, rows in every.items() if rows.any()}
    compared = {name: catalog.truth[groups[name]] for name in ("train", "dev") if name in groups}
    classes = size_class(sizes)
    frequent = catalog.truth.mean().nlargest(MAX_CORRELATED_LABELS).index
    correlated = [label for label in catalog.truth.columns if label in frequent]
    rejects = catalog.rejects.read(["photo_id", "reason"]).to_pandas()
    readable_links = catalog.links.read(["photo"])["photo"].drop_null().length()
    return {
        "photos": len(catalog.photos),
        "businesses": len(catalog.truth),
        "groups": [
            {
                "name": name,
                "businesses": rows.sum(),
                "links": sizes[rows].sum(),
                "median": np.median(sizes[rows]),
                "most": sizes[rows].max(),
            }
            for name, rows in groups.items()
        ],
        "sizes": pd.DataFrame(
            {
                name: [(classes[rows] == size).mean() for size in np.unique(classes)]
                for name, rows in groups.items()
                if name != "holdout"
            },
            index=[_size_name(int(size)) for size in np.unique(classes)],
        ),
        "frequencies": pd.DataFrame({name: truth.mean() for name, truth in compared.items()}).fillna(0),
        "unknown_share": catalog.truth[catalog.labelled].isna().to_numpy().mean() if compared else 0,
        "correlations": {
            name: truth[correlated].corr().fillna(0) for name, truth in compared.items() if len(correlated) > 1
        },
        "duplicates": {
            "files that repeat another file's photo": catalog.files.count() - len(catalog.photos),
            "links that repeat a photo within a business": readable_links - len(catalog.pairs),
            "photos that several businesses share": int((catalog.pairs["photo"].value_counts() > 1).sum()),
        },
        # What follows a colon is the decoder's own remark, which differs from file to file.
        "reject_counts": rejects["reason"].str.replace(r"(?s):.*", "", regex=True).value_counts().to_dict(),
        "rejects": rejects.head(REJECTS_SHOWN).to_dict("records"),
    }
