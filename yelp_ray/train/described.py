"""From the descriptions of labels to the prior that the business head starts from."""

import numpy as np

from yelp_ray.business.pooling import reduce_bags
from yelp_ray.business.prior import Prior, Sentences, make_prior
from yelp_ray.common.errors import InputError
from yelp_ray.recipes.schema import Recipe
from yelp_ray.store.location import Location
from yelp_ray.store.scores import read_scores
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table
from yelp_ray.text.built_in import BACKGROUND
from yelp_ray.text.descriptions import Describe, Descriptions, updated
from yelp_ray.text.towers import embed_sentences, require_text_tower
from yelp_ray.train.data import TrainingData

# With fewer, single photos stand in for businesses.
MIN_REFERENCE_BUSINESSES = 20


def checked_descriptions(store: Store | None, describe: Describe, recipe: Recipe) -> Descriptions:
    """Those that the store remembers, with the new ones."""
    descriptions = updated(store.card().descriptions if store else {}, describe)
    check_recipe(recipe, descriptions)
    return descriptions


def check_recipe(recipe: Recipe, descriptions: Descriptions) -> None:
    """Refuse one that cannot use sentences, before any work."""
    if not descriptions:
        return
    needed_by = "A described label (`--describe none` forgets them all)"
    require_text_tower(recipe.backbone, recipe.weights is not None, needed_by)
    if recipe.pooling != "embedding" or not (recipe.has_probe and recipe.keep == "proven"):
        raise InputError(
            f"{needed_by} needs pooling=embedding, keep=proven and a probe stage, as in the default recipe."
        )


def embedded_descriptions(root: Location, data: TrainingData, recipe: Recipe) -> list[Sentences]:
    sides = {label: (one["for"], one["against"] or BACKGROUND) for label, one in data.descriptions.items()}
    sentences = sorted({sentence for pair in sides.values() for side in pair for sentence in side})
    embeddings = dict(zip(sentences, embed_sentences(root, recipe.backbone[0], sentences), strict=True))
    return [
        Sentences(
            data.labels.index(label),
            pro=np.array([embeddings[sentence] for sentence in sides[label][0]]),
            contra=np.array([embeddings[sentence] for sentence in sides[label][1]]),
            is_thing=not one["against"],
            rate=one["rate"],
        )
        for label, one in data.descriptions.items()
    ]


def prior_from(root: Location, data: TrainingData, recipe: Recipe, scores: Table) -> Prior:
    described = embedded_descriptions(root, data, recipe)
    photos, owners = read_scores(scores, data.reference["photo"], "embedding"), data.reference["business"].to_numpy()
    if len(np.unique(owners)) < MIN_REFERENCE_BUSINESSES:
        owners = np.arange(len(owners))
    return make_prior(
        described, len(data.labels), reduce_bags(owners, np.arange(len(owners)), photos, "mean"), photos, owners
    )
