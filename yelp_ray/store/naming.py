"""A model's name and note."""

import re
from dataclasses import dataclass

from yelp_ray.common.errors import InputError
from yelp_ray.common.progress import log

MAX_NAME, MAX_NOTE = 60, 500


@dataclass(frozen=True)
class Naming:
    """None leaves a name or a note as it is, and an empty text removes it."""

    name: str | None = None
    note: str | None = None

    def __post_init__(self) -> None:
        for what, text, limit in (("name", self.name, MAX_NAME), ("note", self.note, MAX_NOTE)):
            if text and (len(text) > limit or not text.isprintable()):
                raise InputError(f"A model's {what} is one line of at most {limit} characters.")
        if self.name and re.fullmatch(r"[0-9a-f]{12}|-.*", self.name.strip()):
            raise InputError(f"The name {self.name!r} would pass for a model's id or an option. Choose another.")

    def applied_to(self, names: dict[str, dict[str, str]], model_id: str) -> dict[str, dict[str, str]]:
        """A name belongs to one model, so it leaves the one that had it, as an image's tag does."""
        given = {key: text.strip() for key, text in vars(self).items() if text is not None}
        names = {other: dict(texts) for other, texts in names.items()}
        for other, texts in names.items():
            if other != model_id and texts.get("name", "") == given.get("name") != "":
                log.info("the name %s moves from model %s to %s", texts.pop("name"), other, model_id)
        names[model_id] = {key: text for key, text in (names.get(model_id, {}) | given).items() if text}
        return {other: texts for other, texts in names.items() if texts}
