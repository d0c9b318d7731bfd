"""The commands that show what a model makes of the photos. They start no Ray."""

from yelp_ray.common import defaults
from yelp_ray.common.errors import InputError
from yelp_ray.common.summary import Summary, timed
from yelp_ray.report import stage
from yelp_ray.search import outputs as search_outputs
from yelp_ray.search import stage as search_stage
from yelp_ray.search.stage import Query
from yelp_ray.store.location import Location, Uri, require_lasting
from yelp_ray.store.store import Store

PAGE_MARK = b'<p class="muted">yelp-ray '


@timed
def report(store: Uri = defaults.STORE, *, model: str | None = None, output: Uri | None = None) -> Summary:
    """Write one HTML file about the data and the model. Before there is a model, it shows the data."""
    file, opened = _page_file(output), Store.open(store)
    catalog, chosen = opened.catalog(), opened.model(model) if model or opened.serving_id() else None
    page = stage.report(opened, catalog, chosen, file)
    return Summary.of(
        opened.facts(catalog), opened.model_facts(chosen, catalog) if chosen else {}, {"report": str(page)}
    )


@timed
def explain(
    business_id: str, store: Uri = defaults.STORE, *, model: str | None = None, output: Uri | None = None
) -> Summary:
    """Why a business has its labels: the photos that weighed most, and a page that shows where the network looked."""
    file, opened = _page_file(output), Store.open(store)
    chosen = opened.model(model)
    page, explanation = stage.explain(opened, chosen, str(business_id), file)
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
    is_page = output is not None and str(output).lower().endswith((".html", ".htm"))
    file, opened = _page_file(output) if is_page else search_outputs.checked_table(output), Store.open(store)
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


def _page_file(output: Uri | None) -> Location | None:
    if output is None:
        return None
    file = Location.parse(output)
    require_lasting(file)
    if not file.name.lower().endswith((".html", ".htm")):
        raise InputError(f"Give --output a name that ends in .html, not {file.name}.")
    if file.info().size and PAGE_MARK not in file.read_bytes():
        raise InputError(f"{file} exists and is no page of ours, so it was not replaced. Give --output another name.")
    return file
