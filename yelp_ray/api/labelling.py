"""Labelling one business's photos in this process, with a model folder alone."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from yelp_ray.business.head import answer_words
from yelp_ray.common.errors import InputError
from yelp_ray.ingest.normalise import UnreadablePhoto, normalise
from yelp_ray.ingest.sources.photo_files import UNREADABLE, read_photo_file
from yelp_ray.ingest.sources.walk import list_folder
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.models import Model
from yelp_ray.store.scores import score_matrix, scores_table
from yelp_ray.store.store import Store
from yelp_ray.vision.images import decode

PHOTOS_AT_ONCE = 256


@dataclass(frozen=True)
class Prediction:
    """What a row of the store's predictions says."""

    labels: list[str]
    probabilities: dict[str, float]
    photos: int
    """How many different, readable photos it rests on."""
    fallback: bool
    """True if none was readable, so that the labels are the best constant answer."""
    rejected: dict[str, str]
    """The reason for each photo that was left out, by its path or its place in the list."""
    unsure: list[str]
    """Under a promise of precision, the labels that are neither yes nor no."""
    unvalidated: list[str]


class Labeller:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._engine = model.network.cpu_engine()
        self.labels = model.labels

    def label(self, photos: Uri | bytes | Iterable[Uri | bytes]) -> Prediction:
        """Label one business, from its photos' paths or bytes, or from a folder of them."""
        jpegs, rejected = {}, {}
        for name, photo in _named([photos] if isinstance(photos, str | bytes | os.PathLike) else photos):
            try:
                if isinstance(photo, UnreadablePhoto):
                    raise photo
                checked = normalise(photo if isinstance(photo, bytes) else read_photo_file(photo))
                jpegs[checked.photo] = checked.jpeg
            except UnreadablePhoto as reason:
                rejected[name] = str(reason)
        if not jpegs and not rejected:
            raise InputError("There are no photos to label. Give their paths, their bytes, or a folder of them.")

        head, hashes, evidence = self._model.head, sorted(jpegs), [np.empty((0, len(self.labels)))]
        for start in range(0, len(hashes), PHOTOS_AT_ONCE):
            batch = hashes[start : start + PHOTOS_AT_ONCE]
            images = decode([jpegs[photo] for photo in batch], self._model.network.input_size)
            # Through the stored form, which rounds embeddings, so that the answer is the batch path's.
            rows = scores_table(np.array(batch), *self._engine(images))
            evidence.append(head.evidence(score_matrix(rows, head.column)))
        probabilities, decisions = head.predict_one(np.concatenate(evidence))
        answers = dict(zip(self.labels, answer_words(head.answers(probabilities, decisions, len(jpegs))), strict=True))
        return Prediction(
            labels=[label for label, answer in answers.items() if answer == "yes"],
            probabilities=dict(zip(self.labels, probabilities.tolist(), strict=True)),
            photos=len(jpegs),
            fallback=not jpegs,
            rejected=rejected,
            unsure=[label for label, answer in answers.items() if answer == "unsure"],
            unvalidated=self._model.unvalidated,
        )


def load_model(folder: Uri) -> Labeller:
    """Load a model's folder or, given a store, the model that serves. It needs no Ray, no torch and no model hub."""
    root = Location.parse(folder)
    model = Store.open(folder).model() if Store.is_at(root) else Model(root)
    if not model.exists():
        raise InputError(f"{root} is no model. Give a store, or a folder such as STORE/models/ID.")
    model.check_files()
    return Labeller(model)


def _named(photos: Iterable[Uri | bytes]) -> Iterable[tuple[str, Location | bytes | UnreadablePhoto]]:
    for number, photo in enumerate(photos):
        if isinstance(photo, bytes):
            yield str(number), photo
        elif not (file := Location.parse(photo)).exists():
            raise InputError(f"There is no photo or folder {file}.")
        elif file.info().is_file:
            yield str(file), file
        else:
            for uri, stamp in list_folder(file).files(file)[["file", "stamp"]].to_numpy():
                yield uri, UnreadablePhoto(stamp) if stamp in UNREADABLE else file.at_uri(uri)
