"""What training needs to know about the labelled businesses, and the ids of runs and models that derive from it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from yelp_ray.business.pooling import draw_rank
from yelp_ray.business.split import Split, split_businesses
from yelp_ray.common.defaults import MIN_ANSWERS_TO_VALIDATE, YELP_LABELS
from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import content_hash, short_id, uniform
from yelp_ray.ingest.parsing.label_sets import label_key
from yelp_ray.recipes.schema import OTHER_LABELS, Deciding, Recipe, Scoring, Training
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.photos import locate_jpegs
from yelp_ray.store.table import Table
from yelp_ray.text.descriptions import Descriptions

# Raising it would give every recipe a new model.
NAMING_VERSION = 1
# A described label with fewer held-out answers could not be checked after fine-tuning.
MIN_HELD_OUT_ANSWERS = 10
REFERENCE_BUSINESSES, REFERENCE_PHOTOS_EACH = 2_000, 32


@dataclass
class TrainingData:
    """The businesses that have labels and a readable photo."""

    truth: pd.DataFrame
    pairs: pd.DataFrame
    """`business` (a row number of `truth`) and `photo`, sorted."""
    photo_table: Table
    anchors: pd.Index
    """For each business, the id that places it in the split. Businesses that share photos have the same one."""
    descriptions: Descriptions
    reference: pd.DataFrame
    """Like `pairs`, for a sample of all businesses, with labels or without. Empty if no label is described."""
    store_photos: pd.Index = field(default_factory=lambda: pd.Index([]))
    _samples: dict[int, "TrainingData"] = field(default_factory=dict, init=False)
    _splits: dict[tuple[float, float, int], Split] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, catalog: Catalog, descriptions: Descriptions | None = None) -> "TrainingData":
        pairs, anchors = catalog.labelled_pairs
        if catalog.pairs.empty or (pairs.empty and not descriptions):
            raise InputError(
                "No business in the store has both labels and a photo. Ingest DATA with --labels FILE, or start from "
                'sentences: --describe yelp, or --describe serves_pizza="a photo of pizza".'
            )
        rows, business = np.unique(pairs["business"], return_inverse=True)
        pairs = pairs.assign(business=business).reset_index(drop=True)
        spelling = {label_key(label): label for label in catalog.truth.columns}
        described = {spelling.get(label_key(label), label): one for label, one in (descriptions or {}).items()}
        labels = list(dict.fromkeys([*catalog.truth.columns, *described]))
        truth = catalog.truth.iloc[rows].reindex(
            columns=YELP_LABELS if {*labels} == {*YELP_LABELS} and described else labels
        )
        reference = _reference(catalog) if described else pairs[:0]
        ids = catalog.truth.index[anchors[rows]]
        return cls(truth, pairs, catalog.photo_table, ids, described, reference, catalog.photos)

    @property
    def labels(self) -> list[str]:
        return self.truth.columns.to_list()

    def split(self, training: Training) -> Split:
        """With sentences and too few answers to check any label, all businesses are in train."""
        split = self._split_by_hash(training)
        if not self.descriptions:
            return split.checked()
        others = self.truth.drop(columns=self.resting_on_sentences(training))
        return split.testing_only(others.notna().any(axis=1).to_numpy())

    @cached_property
    def unvalidated(self) -> list[str]:
        """The labels that have too few answers to check. Without sentences, training needs enough to start."""
        answers = self.truth.count()
        candidates = self.labels if len(self.truth) < MIN_ANSWERS_TO_VALIDATE else self.descriptions
        few = [label for label in self.labels if label in candidates and answers[label] < MIN_ANSWERS_TO_VALIDATE]
        return few if self.descriptions else []

    def resting_on_sentences(self, training: Training) -> list[str]:
        """The labels that have too few answers for dev and the holdout."""
        if not self.descriptions:
            return []
        split, known = self._split_by_hash(training), self.truth.notna()
        labels = [
            label
            for label in self.labels
            if label in self.descriptions and known[label][split.holdout].sum() < MIN_HELD_OUT_ANSWERS
        ]
        can_test_others = split.testing_only(known.drop(columns=labels).any(axis=1).to_numpy()).is_large_enough
        return labels if can_test_others else self.labels

    def _split_by_hash(self, training: Training) -> Split:
        if (keys := (training.dev_share, training.holdout_share, training.fold)) not in self._splits:
            self._splits[keys] = split_businesses(self.anchors.to_list(), *keys)
        return self._splits[keys]

    def precision_targets(self, recipe: Recipe) -> np.ndarray:
        """One for each label, or NaN where none is promised."""
        targets = {label_key(label): target for label, target in (recipe.min_precision or {}).items()}
        if unknown := targets.keys() - {*map(label_key, self.labels), OTHER_LABELS}:
            raise InputError(f"min_precision names {min(unknown)!r}, but the labels are: {', '.join(self.labels)}.")
        return np.array([targets.get(label_key(label), targets.get(OTHER_LABELS)) for label in self.labels], float)

    @cached_property
    def photos(self) -> pd.Index:
        return pd.Index(pd.concat([self.pairs, self.reference])["photo"].unique())

    @cached_property
    def groups(self) -> np.ndarray:
        return pd.factorize(self.anchors)[0]

    @cached_property
    def locations(self) -> pd.DataFrame:
        """`pairs`, with the `file`, `offset` and `size` of each photo."""
        return locate_jpegs(self.photo_table, self.pairs["photo"]).assign(business=self.pairs["business"])

    def sample(self, training: Training) -> "TrainingData":
        """The same businesses, with at most `photos_per_business` photos each. Networks are compared on these."""
        if (limit := training.photos_per_business) is None:
            return self
        if limit not in self._samples:
            self._samples[limit] = replace(self, pairs=self.pairs[draw_rank(self.pairs, "sample") < limit])
        return self._samples[limit]

    def trains_network(self, training: Training) -> bool:
        """Whether the recipe has an epoch beyond the probe. If not, only heads are fitted on the frozen backbone."""
        return any(not stage.probe for stage, _ in training.epoch_plan(len(self.truth)))

    def is_too_small_to_fine_tune(self, recipe: Recipe) -> bool:
        """Whether dev is too small to prove that fine-tuning helps. Never true if the user has set `epochs`."""
        is_optional = recipe.keep == "proven" and recipe.has_probe and recipe.epochs is None
        return self.split(recipe).dev.sum() < recipe.min_dev_businesses and is_optional and self.trains_network(recipe)

    def feasible(self, recipe: Recipe) -> Recipe:
        """The recipe, without fine-tuning if dev is too small to prove that it helps, or a label rests on sentences.

        A fine-tuned network's embeddings no longer match those of its text tower.
        """
        stays_frozen = self.is_too_small_to_fine_tune(recipe) or self.resting_on_sentences(recipe)
        return recipe.model_copy(update={"epochs": 0}) if stays_frozen else recipe

    @cached_property
    def digest(self) -> str:
        chains = "".join(self.anchors[self.anchors != self.truth.index])
        # Unlabelled businesses make a new model only when the sample of them has doubled, and not every night.
        sample_size = self.reference["business"].nunique().bit_length()
        described = short_id(self.descriptions, sample_size) if self.descriptions else ""
        return content_hash((self.truth.to_csv() + self.pairs.to_csv(index=False) + chains + described).encode())

    def run_id(self, run: Training) -> str:
        keys = run.model_dump(mode="json") | {"batch_size": run.base_batch_size}
        if run.weights:
            keys["weights"] = content_hash(read_weights_file(run.weights))
        return short_id(NAMING_VERSION, self.digest, keys)

    def training_id(self, recipe: Recipe) -> str:
        return short_id([self.run_id(run) for run in recipe.training_runs()], recipe.keys_of(Scoring))

    def model_id(self, recipe: Recipe) -> str:
        return short_id(self.training_id(recipe), recipe.keys_of(Deciding))


def _reference(catalog: Catalog) -> pd.DataFrame:
    owners = catalog.pairs["business"].unique()
    chosen = owners[np.argsort(uniform(catalog.truth.index[owners], "reference"))[:REFERENCE_BUSINESSES]]
    pairs = catalog.pairs[catalog.pairs["business"].isin(chosen)].sort_values(["business", "photo"])
    return pairs.groupby("business").head(REFERENCE_PHOTOS_EACH)


def read_weights_file(uri: str) -> bytes:
    file = Location.parse(uri)
    if not file.info().is_file:
        raise InputError(f"There is no weights file {file}.")
    return file.read_bytes()
