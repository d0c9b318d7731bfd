"""The commands that show what a model makes of the photos. They start no Ray."""

import pandas as pd

from yelp_ray.common import defaults
from yelp_ray.common.errors import InputError
from yelp_ray.common.summary import Summary, timed
from yelp_ray.predict.decisions import labels_of, long_form
from yelp_ray.report import stage
from yelp_ray.report.page import PAGE_SUFFIXES, checked_page
from yelp_ray.review import outputs as review_outputs
from yelp_ray.review import stage as review_stage
from yelp_ray.search import outputs as search_outputs
from yelp_ray.search import stage as search_stage
from yelp_ray.search.stage import Query
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.nights import last_health
from yelp_ray.store.store import Store, model_id_in


@timed
def report(
    store: Uri = defaults.STORE, *, model: str | None = None, output: Uri | None = None, heat_maps: bool = False
) -> Summary:
    """Write one HTML file about the data and the model. Before there is a model, it shows the data."""
    file, opened = _page_file(output), Store.open(store)
    catalog, chosen = opened.catalog(), opened.model(model) if model or opened.serving_id() else None
    page = stage.report(opened, catalog, chosen, file, heat_maps=heat_maps)
    of_model = opened.model_facts(chosen, catalog) | last_health(opened.root, chosen.id) if chosen else {}
    return Summary.of(opened.facts(catalog), of_model, {"report": str(page)})


@timed
def explain(
    business_id: str,
    store: Uri = defaults.STORE,
    *,
    model: str | None = None,
    output: Uri | None = None,
    heat_maps: bool = False,
) -> Summary:
    """Why a business has its labels: the photos that speak for and against each, and a page that shows them."""
    file, opened = _page_file(output), Store.open(store)
    chosen = opened.model(model)
    page, explanation = stage.explain(opened, chosen, str(business_id), file, heat_maps)
    rows = [decision.as_row() for decision in explanation.label_decisions]
    return Summary(
        model=chosen.id,
        serving=opened.serving_id(),
        report=str(page),
        explanation=rows,
        unvalidated=chosen.unvalidated or None,
    )


@timed
def search(
    text: str | None = None,
    store: Uri = defaults.STORE,
    *,
    label: str | None = None,
    top: int | None = None,
    business: str | None = None,
    per_business: int | None = None,
    model: str | None = None,
    output: Uri | None = None,
) -> Summary:
    """Rank the scored photos by how well they fit `text`, or by how much they speak for `label`."""
    query = Query(text, label, top, business, per_business)
    is_page = output is not None and str(output).lower().endswith(PAGE_SUFFIXES)
    opened = Store.open(store)
    file = _page_file(output) if is_page else search_outputs.checked_table(output, opened)
    chosen = opened.model(model)
    catalog = opened.catalog().within(opened.last_budget_of(chosen))
    matches = search_stage.search(opened, catalog, chosen, query)
    if file and is_page:
        search_outputs.write_contact_sheet(file, matches, query, catalog, chosen)
    elif file:
        search_outputs.write_table(file, matches)
    return Summary(
        model=chosen.id,
        serving=opened.serving_id(),
        matches=matches[search_outputs.COLUMNS].to_dict("records"),
        output=str(file) if file else None,
        output_rows=len(matches) if file else None,
    )


@timed
def review(
    store: Uri = defaults.STORE, *, top: int = defaults.REVIEW_ROWS, model: str | None = None, output: Uri | None = None
) -> Summary:
    """The answers most likely to be wrong, and the businesses most worth labelling. `output` is a sheet to fill in."""
    opened = Store.open(store)
    files, chosen = None if output is None else review_outputs.checked_files(output, opened), opened.model(model)
    catalog = opened.catalog().within(opened.last_budget_of(chosen))
    reviewed, facts = review_stage.review(opened, catalog, chosen, top), {}
    if files:
        sheet, page = files
        rows = review_outputs.write_sheet(sheet, reviewed)
        review_outputs.write_page(page, sheet, reviewed, opened, catalog, chosen)
        facts = {"output": str(sheet), "output_rows": rows, "report": str(page)}
    return Summary.of({"model": chosen.id, "serving": opened.serving_id()}, reviewed.facts(), facts)


def predictions(store: Uri = defaults.STORE, *, model: str | None = None) -> pd.DataFrame:
    """The published predictions, or another model's, with a row for each business and label."""
    opened = Store.open(store)
    table = opened.predictions() if model is None else opened.predictions_of(opened.model(model))
    if not (made_by := model_id_in(table)) or (model and made_by != opened.model(model).id):
        raise InputError(f"{opened.root} has no predictions{f' of model {model}' if model else ''} yet. Run `predict`.")
    rows = table.read()
    return long_form(rows, labels_of(rows) or opened.model(made_by).labels, opened.catalog().truth).to_pandas()


def _page_file(output: Uri | None) -> Location | None:
    return None if output is None else checked_page(output)
