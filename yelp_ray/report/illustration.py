"""Adding pictures to explanations: each photo plain and, on request, where the network looked."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from yelp_ray.report import pictures
from yelp_ray.report.explanation import Explanation
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model
from yelp_ray.store.photos import locate_jpegs, read_jpegs
from yelp_ray.vision.images import decode

Use = tuple[Explanation, str, int]
"""A label of a business, and 1 if the photo speaks for it or -1 if against."""


def illustrate(catalog: Catalog, model: Model, explanations: Iterable[Explanation], heat_maps: bool) -> list[str]:
    """Returns the photos that are shown."""
    uses: dict[str, list[Use]] = defaultdict(list)
    for one in explanations:
        for decision in one.label_decisions:
            for deciding, sign in ((decision.most_for, 1), (decision.most_against, -1)):
                if deciding:
                    uses[deciding.photo].append((one, decision.label, sign))
    jpegs = jpegs_of(catalog, list(uses))
    for photo, jpeg in jpegs.items():
        thumbnail = pictures.thumbnail(jpeg)
        for one, _, _ in uses[photo]:
            one.thumbnails[photo] = thumbnail
    if heat_maps and jpegs:
        _add_heat_maps(model, jpegs, uses)
    return sorted(uses)


def jpegs_of(catalog: Catalog, photos: list[str]) -> dict[str, memoryview]:
    if not photos:
        return {}
    locations = locate_jpegs(catalog.photo_table, pd.Index(photos))
    return dict(zip(photos, read_jpegs(catalog.photo_table.folder, locations), strict=True))


def _add_heat_maps(model: Model, jpegs: dict[str, memoryview], uses: dict[str, list[Use]]) -> None:
    """Each photo goes through the network once, for all of its labels."""
    from yelp_ray.vision.heat_maps import heat_maps  # torch is slow to import

    network = model.network.torch_network()
    for photo, jpeg in jpegs.items():
        columns = np.column_stack([sign * one.directions[label] for one, label, sign in uses[photo]])
        maps = heat_maps(network, decode([jpeg], network.image_size)[0], columns, model.head.column == "embedding")
        for (one, label, _), heat in zip(uses[photo], maps, strict=True):
            one.heat_maps[label, photo] = pictures.overlay(heat)
