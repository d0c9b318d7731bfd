"""The store: where each table and model lives, and which model serves."""

from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from yelp_ray.common.errors import ConflictError, InputError
from yelp_ray.common.summary import Facts
from yelp_ray.store import schemas
from yelp_ray.store.card import STORE_CARD, StoreCard
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.damage import damaged
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.models import MODEL_CARD, Model, StoredNetwork
from yelp_ray.store.naming import Naming
from yelp_ray.store.pages import Pages
from yelp_ray.store.photos import photo_table
from yelp_ray.store.table import Table

IN_USE_MARK = "_last_use"
PRETRAINED = "pretrained"


def model_id_in(table: Table) -> str | None:
    """The model that a table names in all of its rows, if it has any."""
    return next(iter(table.read(["model"])["model"][:1].to_pylist()), None)


@dataclass(frozen=True)
class Store:
    root: Location

    @staticmethod
    def is_at(root: Location) -> bool:
        """Also if its card is lost."""
        return (root / STORE_CARD).exists() or (root / "businesses/_delta_log").exists()

    @classmethod
    def find(cls, uri: Uri) -> "Store | None":
        root = Location.parse(uri)
        return cls.open(uri) if not root.info().is_file and cls.is_at(root) else None

    @classmethod
    def open(cls, uri: Uri, create: bool = False) -> "Store":
        root = Location.parse(uri)
        if root.info().is_file:
            raise InputError(f"{root} is a file. Give --store a folder or an s3:// prefix.")
        if cls.is_at(root):
            StoreCard.read(root)
        elif not create:
            raise InputError(f"There is no store at {root}. Check --store, or start with `yelp-ray ingest`.")
        elif not root.is_local and not root.at(root.path.partition("/")[0]).exists():
            raise InputError(f"The bucket of {root} does not exist. Create it, or check --store.")
        elif {entry.base_name for entry in root.entries() if not entry.base_name.startswith(".")} - {"lost+found"}:
            raise InputError(f"{root} holds other files and is no store. Give --store a new or empty folder.")
        else:
            StoreCard().write(root)
        return cls(root)

    def card(self) -> StoreCard:
        return StoreCard.read(self.root)

    def remember(self, **changes: Any) -> None:
        card = self.card()
        if (changed := replace(card, **changes)) != card:
            changed.write(self.root)

    def remember_write(self, table: Table) -> None:
        self.remember(last_writes=self.card().last_writes | {table.folder.name: table.writes})

    def catalog(self, may_be_empty: bool = False) -> Catalog:
        card, catalog = self.card(), Catalog.open(self.root)
        _check_not_behind(catalog.businesses, card)
        if not (catalog.businesses.version or may_be_empty):
            raise InputError(f"Nothing has been ingested into {self.root}. Run `yelp-ray ingest DATA` first.")
        return catalog

    def facts(self, catalog: Catalog) -> Facts:
        return {
            "store": str(self.root),
            "synthetic": catalog.is_synthetic or None,
            "photos": len(catalog.photos),
            "rejects": catalog.rejects.count(),
            "businesses": len(catalog.truth),
            "businesses_labelled": int(catalog.labelled.sum()),
        }

    def model_facts(self, model: Model, catalog: Catalog) -> Facts:
        return {
            "model": model.id,
            **self.card().model_names.get(model.id, {}),
            "serving": self.serving_id(),
            "labels_not_in_model": [label for label in catalog.truth.columns if label not in model.labels] or None,
            **model.label_facts(),
            **model.holdout_facts(),
        }

    def photos(self) -> Table:
        return photo_table(self.root)

    def scores(self, network_id: str) -> Table:
        return Table(self.scores_folder(network_id), schemas.SCORES)

    def scores_folder(self, network_id: str) -> Location:
        return self.root / "scores" / network_id

    def predictions(self, candidate_id: str | None = None) -> Table:
        """The published predictions or, apart from them, those of a model that does not serve."""
        folder = self.root / "candidates" / candidate_id if candidate_id else self.root / "predictions"
        return Table(folder, schemas.PREDICTIONS)

    def decisions(self) -> Table:
        return Table(self.root / "decisions", schemas.DECISIONS)

    def photo_budget(self, given: int | None = None) -> int:
        """The one given, or else the remembered one. 0 is no budget."""
        if given is not None and given < 0:
            raise InputError("--photo-budget must be at least 1, or 0 for no budget.")
        budget = self.card().photo_budget if given is None else given
        return self.predictions().marker("photo_budget") if budget is None else budget

    def budgeted(self, catalog: Catalog, model: Model, given: int | None) -> Catalog:
        """The catalog within the photo budget. One that is tried on a candidate must not change what is published."""
        budget = self.photo_budget(given)
        if model.id == self.serving_id() and (budget or given is not None):
            self.remember(photo_budget=budget)
        return catalog.within(budget)

    def last_budget_of(self, model: Model) -> int:
        """The photo budget of this model's last predictions or, if it has none, the store's."""
        published = self.predictions()
        last = published if model_id_in(published) == model.id else self.predictions(model.id)
        return last.marker("photo_budget") if last.writes else self.photo_budget()

    def predictions_of(self, model: Model) -> Table:
        return self.predictions(None if model.id == self.serving_id() else model.id)

    @property
    def searches(self) -> Location:
        return self.root / "searches"

    @property
    def pages(self) -> Pages:
        return Pages(self.root)

    def work_folder(self, name: str) -> Location:
        """Where training keeps checkpoints and other things that scoring does not need."""
        return self.root / "work" / name

    def mark_in_use(self, folder: Location) -> None:
        """Show `gc` that training needs this folder, however old its files are and though no model refers to it."""
        (folder / IN_USE_MARK).write_bytes(b"")

    def model_folder(self, model_id: str) -> Model:
        return Model(self.root / "models" / model_id)

    def models(self) -> list[Model]:
        """The complete models, oldest first."""
        folders = (entry.base_name for entry in (self.root / "models").entries() if not entry.is_file)
        return sorted(filter(Model.exists, map(self.model_folder, folders)), key=lambda m: m.card["created"])

    def overview_of_models(self) -> list[dict[str, Any]]:
        serving, names = self.serving_id(), self.card().model_names
        return [
            {"model": one.id, "name": None, "serves": one.id == serving, **one.overview(), "note": None}
            | names.get(one.id, {})
            for one in self.models()
        ]

    def name_model(self, model: Model, naming: Naming) -> None:
        self.remember(model_names=naming.applied_to(self.card().model_names, model.id))

    def model(self, model_id: str | None = None) -> Model:
        """The model with this id or name, or the one that serves."""
        if model_id is None and (model_id := self.serving_id()) is None:
            raise InputError(
                f"No model serves in {self.root}. Run `yelp-ray train`, or `promote` a model that you copied."
            )
        ids = {one.get("name"): its_id for its_id, one in self.card().model_names.items()}
        model = self.model_folder(model_id := ids.get(model_id, model_id))
        if not model.exists() and model_id == self.serving_id():
            raise damaged(model.folder / MODEL_CARD, "is missing, though that model serves")
        if "/" in model_id or not model.exists():
            known = ", ".join(model.id for model in self.models()) or "none"
            raise InputError(f"{self.root} has no model {model_id}. It has: {known}.")
        model.check_files()
        return model

    def trained_network(self, training_id: str) -> StoredNetwork | None:
        return next((model.network for model in self.models() if model.training_id == training_id), None)

    def _serving(self) -> Table:
        return Table(self.root / "serving", schemas.SERVING)

    def serving_id(self) -> str | None:
        card, serving = self.card(), self._serving()
        _check_not_behind(serving, card)
        return model_id_in(serving)

    def serve(self, model: Model, only_if_first: bool = False, instead_of: Model | None = None) -> None:
        serving = self._serving()
        if instead_of and model_id_in(serving) != instead_of.id:
            raise ConflictError("Another model was promoted during the comparison, so this one was not. Run again.")
        if not (only_if_first and self.serving_id()):
            serving.replace(pa.table({"model": [model.id]}))
            self.remember_write(serving)


def _check_not_behind(table: Table, card: StoreCard) -> None:
    """The card must have been read first. Without its newest commit, a table would pass for an older version."""
    if table.writes < card.last_writes.get(table.folder.name, 0) or len(table.files()) > 1:
        raise damaged(table.folder, "has lost a part of its Delta log")
