"""The store: where each table and model lives, and which model serves."""

from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa

from yelp_ray.common.errors import InputError
from yelp_ray.common.summary import Facts
from yelp_ray.store import schemas
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.models import FORMAT_VERSION, Model, StoredNetwork, check_format
from yelp_ray.store.pages import Pages
from yelp_ray.store.photos import photo_table
from yelp_ray.store.table import Table

STORE_CARD = "store.json"
PRETRAINED = "pretrained"


def model_id_in(table: Table) -> str | None:
    """The model that a table names in all of its rows, if it has any."""
    return next(iter(table.read(["model"])["model"][:1].to_pylist()), None)


@dataclass(frozen=True)
class Store:
    root: Location

    @classmethod
    def open(cls, uri: Uri, create: bool = False) -> "Store":
        root = Location.parse(uri)
        card = root / STORE_CARD
        if root.info().is_file:
            raise InputError(f"{root} is a file. Give --store a folder or an s3:// prefix.")
        names = {entry.base_name for entry in root.entries() if not entry.base_name.startswith(".")}
        if STORE_CARD in names:
            check_format(card.read_json(), root)
        elif not create:
            raise InputError(f"There is no store at {root}. Check --store, or start with `yelp-ray ingest`.")
        elif not root.is_local and not root.at(root.path.partition("/")[0]).exists():
            raise InputError(f"The bucket of {root} does not exist. Create it, or check --store.")
        elif names - {"lost+found"}:
            # `gc` deletes what it does not know inside the store's folders, so they must be ours alone.
            raise InputError(f"{root} holds other files and is no store. Give --store a new or empty folder.")
        else:
            card.write_json({"format": FORMAT_VERSION})
        return cls(root)

    def catalog(self) -> Catalog:
        catalog = Catalog.open(self.root)
        if not catalog.businesses.version:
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

    def model_facts(self, model: Model) -> Facts:
        return {"model": model.id, "serving": self.serving_id(), **model.holdout_facts()}

    def photos(self) -> Table:
        return photo_table(self.root)

    def scores(self, network_id: str) -> Table:
        return Table(self.root / "scores" / network_id, schemas.SCORES)

    def predictions(self, candidate_id: str | None = None) -> Table:
        """The published predictions or, apart from them, those of a model that does not serve."""
        folder = self.root / "candidates" / candidate_id if candidate_id else self.root / "predictions"
        return Table(folder, schemas.PREDICTIONS)

    def photo_budget(self, model: Model) -> int | None:
        """That of this model's last predictions."""
        published = self.predictions()
        table = published if model_id_in(published) == model.id else self.predictions(model.id)
        return table.marker("photo_budget") or None

    def predictions_of(self, model: Model) -> Table:
        return self.predictions(None if model.id == self.serving_id() else model.id)

    @property
    def latest_night(self) -> Location:
        return self.root / "nights" / "latest.json"

    @property
    def searches(self) -> Location:
        return self.root / "searches"

    @property
    def pages(self) -> Pages:
        return Pages(self.root)

    def work_folder(self, name: str) -> Location:
        """Where training keeps checkpoints and other things that scoring does not need."""
        return self.root / "work" / name

    def mark_work_in_use(self) -> None:
        """Show `gc` that the work folders are in use, however old their files are."""
        (self.root / "work" / "last-use.json").write_json(datetime.now(UTC).isoformat())

    def model_folder(self, model_id: str) -> Model:
        return Model(self.root / "models" / model_id)

    def models(self) -> list[Model]:
        """The complete models, oldest first."""
        folders = (entry.base_name for entry in (self.root / "models").entries() if not entry.is_file)
        return sorted(filter(Model.exists, map(self.model_folder, folders)), key=lambda m: m.card["created"])

    def model(self, model_id: str | None = None) -> Model:
        """The model with this id, or the one that serves."""
        model_id = model_id or self.serving_id()
        if model_id is None:
            raise InputError(
                f"No model serves in {self.root}. Run `yelp-ray train`, or `promote` a model that you copied."
            )
        if "/" in model_id or not (model := self.model_folder(model_id)).exists():
            known = ", ".join(model.id for model in self.models()) or "none"
            raise InputError(f"{self.root} has no model {model_id}. It has: {known}.")
        return model

    def trained_network(self, training_id: str) -> StoredNetwork | None:
        return next((model.network for model in self.models() if model.training_id == training_id), None)

    def _serving(self) -> Table:
        return Table(self.root / "serving", schemas.SERVING)

    def serving_id(self) -> str | None:
        return model_id_in(self._serving())

    def serve(self, model: Model, only_if_first: bool = False) -> None:
        serving = self._serving()
        if not (only_if_first and serving.count()):
            serving.replace(pa.table({"model": [model.id]}))
