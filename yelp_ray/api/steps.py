"""The steps that commands are made of. Each notes in the summary what it did."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypedDict

from yelp_ray.api.notes import note_model, note_totals
from yelp_ray.cluster import nodes
from yelp_ray.cluster.plan import Plan
from yelp_ray.cluster.session import session
from yelp_ray.common import defaults
from yelp_ray.common.errors import InputError
from yelp_ray.common.summary import Summary, timed_summary
from yelp_ray.ingest import stage as ingesting
from yelp_ray.ingest.parsing.tables import table_stem
from yelp_ray.ingest.sources import kaggle
from yelp_ray.ingest.sources.recognise import LABELS, PHOTOS, read_source
from yelp_ray.ingest.sources.source import ReadOptions
from yelp_ray.predict import stage as predicting
from yelp_ray.score import stage as scoring
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location, Uri, require_lasting
from yelp_ray.store.models import Model
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table
from yelp_ray.train.stage import Trained


class IngestOptions(TypedDict, total=False):
    """What every command that reads DATA takes. docs/data.md describes each."""

    labels: Uri | None
    label_names: Sequence[str] | None
    columns: Mapping[str, str] | None
    all_businesses: bool
    max_rejected_share: float
    allow_shrink: bool


@contextmanager
def command() -> Iterator[Summary]:
    with timed_summary() as summary, session():
        yield summary


def output_file(output: Uri | None, *inputs: Uri | None) -> Location | None:
    """Refuse a bad destination now, and not after hours of work."""
    if output is None:
        return None
    file = Location.parse(output)
    require_lasting(file)
    if file.exists() and not file.info().is_file:
        raise InputError(f"{file} is a folder. Give --output a file name.")
    is_read = file.name.lower() in kaggle.TABLES or file in [Location.parse(uri) for uri in inputs if uri]
    # Under these two names, even a new file could be the next run's input.
    if (is_read and file.exists()) or table_stem(file.name) in (LABELS, PHOTOS):
        raise InputError(f"{file} has the name of one of a source's tables. Give --output another.")
    return file


def open_for_workers(uri: Uri, create: bool = False) -> Store:
    require_lasting(Location.parse(uri))
    store = Store.open(uri, create)
    nodes.require_shared(store.root, writable=True)
    return store


def open_ingested(summary: Summary, uri: Uri) -> tuple[Store, Catalog]:
    store = open_for_workers(uri)
    return store, note_totals(summary, store, store.catalog())


def ingest(
    summary: Summary,
    data: Uri,
    uri: Uri,
    *,
    labels: Uri | None = None,
    label_names: Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    all_businesses: bool = False,
    max_rejected_share: float = defaults.MAX_REJECTED_SHARE,
    allow_shrink: bool = False,
) -> tuple[Store, Catalog]:
    options = ReadOptions(Location.parse(labels) if labels else None, label_names, dict(columns or {}), all_businesses)
    source = read_source(Location.parse(data), options)
    store = open_for_workers(uri, create=True)
    if folder := source.local_example():
        nodes.require_shared(folder, writable=False)
    ingested = ingesting.ingest(store, source, max_rejected_share, allow_shrink)
    summary.files_read, summary.photos_rejected = ingested.files_read, ingested.rejected
    return store, note_totals(summary, store, ingested.catalog)


def register(summary: Summary, store: Store, trained: Trained) -> Model:
    store.serve(trained.model, only_if_first=True)
    summary.trained, summary.photos_scored = trained.is_new, trained.photos_scored
    return note_model(summary, store, trained.model)


def score(summary: Summary, store: Store, catalog: Catalog, model: Model, plan: Plan) -> Table:
    scored = scoring.score(store, catalog.photo_table, catalog.photos, model.network, plan)
    summary.photos_scored = (summary.photos_scored or 0) + scored.photos
    return scored.table


def predict(
    summary: Summary, store: Store, catalog: Catalog, model: Model, scores: Table, output: Location | None
) -> predicting.Predicted:
    predicted = predicting.predict(store, catalog, model, scores)
    summary.predictions = str(predicted.table.folder)
    summary.businesses_without_photos = int(predicted.rows["fallback"].to_numpy().sum())
    if output:
        summary.output = str(output)
        summary.output_rows = predicting.write_output(output, predicted, catalog, model)
    return predicted
