"""The commands that write a page. They start no Ray."""

import re

from yelp_ray.api.notes import note_model, note_totals
from yelp_ray.common import defaults
from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import short_id
from yelp_ray.common.summary import Summary, timed_summary
from yelp_ray.report.explanation import explain_business
from yelp_ray.report.page import write_page
from yelp_ray.report.stage import write_report
from yelp_ray.store.location import Location, Uri, require_lasting
from yelp_ray.store.store import Store


def report(store: Uri = defaults.STORE, *, model: str | None = None, output: Uri | None = None) -> Summary:
    """Write one HTML file about the data and the model. Before there is a model, it shows the data."""
    with timed_summary() as summary:
        opened = Store.open(store)
        file, catalog = _page_file(output or str(opened.report)), note_totals(summary, opened, opened.catalog())
        chosen = note_model(summary, opened, opened.model(model)) if model or opened.serving_id() else None
        write_report(file, opened, catalog, chosen)
        summary.report = str(file)
    return summary


def explain(
    business_id: str, store: Uri = defaults.STORE, *, model: str | None = None, output: Uri | None = None
) -> Summary:
    """Why a business has its labels: the photos that weighed most, and a page that shows where the network looked."""
    with timed_summary() as summary:
        opened, business_id = Store.open(store), str(business_id)
        name = f"{re.sub(r'[^A-Za-z0-9]+', '_', business_id)[:40]}-{short_id(business_id)[:6]}.html"
        file, chosen = _page_file(output or str(opened.explanations / name)), opened.model(model)
        catalog = opened.catalog().within(opened.photo_budget(chosen))
        explanation = explain_business(opened, catalog, chosen, business_id)
        write_page(file, "explain.html", business=explanation, model=chosen, is_synthetic=catalog.is_synthetic)
        summary.explanation = [decision.as_row() for decision in explanation.label_decisions]
        summary.model, summary.serving, summary.report = chosen.id, opened.serving_id(), str(file)
    return summary


def _page_file(output: Uri) -> Location:
    file = Location.parse(output)
    require_lasting(file)
    if not file.name.lower().endswith((".html", ".htm")):
        raise InputError(f"Give --output a name that ends in .html, not {file.name}.")
    return file
