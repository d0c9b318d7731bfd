"""A model is one immutable folder: a network, and the business head that was fitted on its scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from safetensors import numpy as safetensors

from yelp_ray.business.head import BusinessHead
from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import short_id
from yelp_ray.common.summary import Facts
from yelp_ray.store.damage import check_safetensors, damaged, read_card, reading
from yelp_ray.store.location import Location
from yelp_ray.validation.record import ValidationRecord
from yelp_ray.vision.sizes import scoring_size

if TYPE_CHECKING:
    from yelp_ray.vision.network import ScoringNetwork
    from yelp_ray.vision.openvino_engine import OpenVinoEngine

FORMAT_VERSION = 2

# The two JSON files are written after the files that they describe, and so mark them as complete.
NETWORK_CARD = "network.json"
NETWORK_WEIGHTS = "network.safetensors"
OPENVINO_GRAPH = "openvino.xml"
OPENVINO_WEIGHTS = "openvino.bin"
MODEL_CARD = "model.json"
HEAD_WEIGHTS = "head.safetensors"
VALIDATION = "validation.safetensors"
NETWORK_FILES = NETWORK_WEIGHTS, OPENVINO_GRAPH, OPENVINO_WEIGHTS


def check_format(card: dict[str, Any], where: Location) -> None:
    if card["format"] > FORMAT_VERSION:
        raise InputError(f"{where} has format {card['format']}, from a newer yelp-ray. Upgrade to read it.")


@dataclass
class StoredNetwork:
    """The CNN. Its id is a hash of its weights and preprocessing, and names the table of its scores."""

    folder: Location

    @cached_property
    def card(self) -> dict[str, Any]:
        return read_card(self.folder / NETWORK_CARD)

    @property
    def id(self) -> str:
        return self.card["id"]

    @property
    def input_size(self) -> int:
        return scoring_size(self.card["image_size"], self.card["crops"])

    def has_card(self) -> bool:
        return (self.folder / NETWORK_CARD).exists()

    def exists(self) -> bool:
        return self.has_card() and all((self.folder / name).exists() for name in NETWORK_FILES)

    def check_files(self) -> None:
        """Raises if one is missing or cut short. It reads their headers alone."""
        check_safetensors(self.folder / NETWORK_WEIGHTS)
        graph, weights = self.folder / OPENVINO_GRAPH, self.folder / OPENVINO_WEIGHTS
        with reading(graph):
            constants = ElementTree.fromstring(graph.read_bytes()).iterfind(".//layer[@type='Const']/data")
        if (weights.info().size or 0) < max(int(one.attrib["offset"]) + int(one.attrib["size"]) for one in constants):
            raise damaged(weights, "is missing or cut short")

    @property
    def is_frozen(self) -> bool:
        """Whether only its embeddings count. They depend on no label, so any model may use them."""
        return "frozen" in self.card

    @property
    def is_fine_tuned(self) -> bool:
        return not self.is_frozen and any(member["fine_tuned"] for member in self.card["members"])

    def finish(self, card: dict[str, Any]) -> "StoredNetwork":
        (self.folder / NETWORK_CARD).write_json(card)
        return self

    def with_card(self, **facts: Any) -> "StoredNetwork":
        """The same files, as one model will describe them."""
        described = StoredNetwork(self.folder)
        described.card = self.card | facts
        return described

    def with_records(self, records: list[dict[str, Any]]) -> "StoredNetwork":
        """A frozen network, with the record of any fine-tuning that was tried and not kept."""
        tried = {record["backbone"]: record for record in reversed(records)}
        members = [
            {"backbone": member["backbone"], "width": member.get("width"), "history": []}
            | tried.get(member["backbone"], {})
            | {"kept_epoch": 1, "fine_tuned": False, "unit_features": False}
            for member in self.card["members"]
        ]
        return self.with_card(members=members, comparison=None)

    def with_probe(self, figures: dict[str, Any]) -> "StoredNetwork":
        """The probe is the whole history of a member that had no other training."""
        return self.with_card(members=[one | {"history": one["history"] or [figures]} for one in self.card["members"]])

    # Each of these imports its own library, which is slow, and which the other's users do not need.
    def cpu_engine(self, threads: int | None = None) -> "OpenVinoEngine":
        from yelp_ray.vision.openvino_engine import OpenVinoEngine, read_graph

        files = (self.folder / name for name in (OPENVINO_GRAPH, OPENVINO_WEIGHTS))
        return OpenVinoEngine(read_graph(*(file.read_bytes() for file in files)), threads)

    def torch_network(self) -> "ScoringNetwork":
        from yelp_ray.vision.network import ScoringNetwork

        return ScoringNetwork.load(self.card, (self.folder / NETWORK_WEIGHTS).read_bytes())


@dataclass
class Model:
    folder: Location

    @cached_property
    def card(self) -> dict[str, Any]:
        card = read_card(self.folder / MODEL_CARD)
        check_format(card, self.folder)
        return card

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def labels(self) -> list[str]:
        return self.card["labels"]

    @property
    def unvalidated(self) -> list[str]:
        """The labels that had too few answers to check. No F1 covers them."""
        return self.card.get("unvalidated", [])

    @property
    def promise(self) -> dict[str, dict[str, Any]]:
        """The target, figures and cuts of each label that has a `min_precision`."""
        return self.card.get("promise", {})

    @property
    def descriptions(self) -> dict[str, Any]:
        return self.card.get("descriptions", {})

    def reviewable_labels(self, of_source: list[str]) -> list[str]:
        """Those of its labels that a review may answer. One that a labelled source has dropped stays dropped."""
        return [label for label in self.labels if not of_source or label in of_source or label in self.descriptions]

    @property
    def asked_recipe(self) -> dict[str, Any]:
        """Its keys before training cut them down to what that day's data allowed."""
        return self.card["recipe"] | self.card.get("asked", {})

    @property
    def training_id(self) -> str:
        """Names the recipe's training and scoring keys and the data. In format 1, that was the network's id too."""
        return self.card.get("training", self.card["network"])

    @property
    def fingerprint(self) -> int:
        """Tells this model from one that had its id and was deleted. Tables of format 1 have 0 in its place."""
        return int(short_id(self.card["network"], self.card["created"]), 16) if self.card["format"] > 1 else 0

    @cached_property
    def network(self) -> StoredNetwork:
        return StoredNetwork(self.folder)

    @cached_property
    def head(self) -> BusinessHead:
        arrays = safetensors.load((self.folder / HEAD_WEIGHTS).read_bytes())
        return BusinessHead.from_arrays(self.card["recipe"]["pooling"], arrays)

    @cached_property
    def validation(self) -> ValidationRecord | None:
        if not self._has_validation:
            return None
        arrays = safetensors.load((self.folder / VALIDATION).read_bytes())
        return ValidationRecord.from_arrays(self.card["recipe"]["pooling"], arrays)

    @property
    def _has_validation(self) -> bool:
        """One of format 1 has none."""
        return "cross_validated" in self.card

    def exists(self) -> bool:
        return (self.folder / MODEL_CARD).exists()

    def check_files(self) -> None:
        if self.network.id != self.card["network"]:
            raise damaged(self.folder / NETWORK_CARD, "belongs to another model")
        self.network.check_files()
        for name in (HEAD_WEIGHTS, VALIDATION) if self._has_validation else (HEAD_WEIGHTS,):
            check_safetensors(self.folder / name)

    def overview(self) -> dict[str, Any]:
        recipe = self.card["recipe"]
        return {
            "created": self.card["created"][:19],
            "backbone": ",".join(recipe["backbone"]),
            "pooling": recipe["pooling"],
            **self.holdout_facts(),
        }

    def holdout_facts(self) -> Facts:
        if not (holdout := self.card["holdout"]):
            return dict.fromkeys(("mean_f1", "interval", "constant_f1", "holdout_businesses"))
        return {
            "mean_f1": holdout["mean_f1"],
            "interval": holdout["interval"],
            "constant_f1": holdout["baselines"]["constant"],
            "holdout_businesses": holdout["businesses"],
        }

    def label_facts(self) -> Facts:
        holdout = self.card["holdout"]
        return {
            "cross_validated": holdout and self.card.get("cross_validated", False),
            "labels": holdout and dict(zip(self.labels, holdout["labels"], strict=True)),
            "unvalidated": self.unvalidated or None,
            "no_skill": self.card.get("no_skill") or None,
            "promise": self.promise or None,
        }

    def write(
        self, network: StoredNetwork, head: BusinessHead, validation: ValidationRecord, card: dict[str, Any]
    ) -> None:
        network.check_files()
        for name in NETWORK_FILES:
            (self.folder / name).copy_from(network.folder / name)
        self.network.finish(network.card)
        (self.folder / HEAD_WEIGHTS).write_bytes(safetensors.save(head.to_arrays()))
        (self.folder / VALIDATION).write_bytes(safetensors.save(validation.to_arrays()))
        (self.folder / MODEL_CARD).write_json({"format": FORMAT_VERSION, **card})
