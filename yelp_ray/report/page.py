"""Rendering a page. Everything that goes in is escaped, and it may load nothing from outside itself."""

from datetime import UTC, datetime
from typing import Any

import jinja2

from yelp_ray.store.destination import named_file, replaceable
from yelp_ray.store.location import Location, Uri

PAGE_SUFFIXES = ".html", ".htm"
PAGE_MARK = b'<p class="muted">yelp-ray '


def checked_page(output: Uri | Location) -> Location:
    file = named_file(output, PAGE_SUFFIXES)
    return replaceable(file, lambda page: PAGE_MARK in page.read_bytes(), "is no page of ours")


def render(template: str, **facts: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["as"] = lambda value, form: "" if value is None else format(value, form)
    environment.filters["span"] = lambda ends, form=".2f": f"{ends[0]:{form}} to {ends[1]:{form}}" if ends else ""
    return environment.get_template(template).render(written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC", **facts)
