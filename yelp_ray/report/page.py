"""Rendering a page. Everything that goes in is escaped, and it may load nothing from outside itself."""

import re
from datetime import UTC, datetime
from typing import Any

import jinja2

from yelp_ray.store.location import Location


def write_page(file: Location, template: str, **facts: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["as"] = lambda value, form: "" if value is None else format(value, form)
    page = environment.get_template(template).render(written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC", **facts)
    file.write_bytes(page.encode())


def photos_shown(file: Location) -> list[str]:
    return re.findall(r'<figure data-photo="(\w+)"', file.read_bytes().decode(errors="replace"))


def is_made_from(file: Location, inputs: str) -> bool:
    return file.info().is_file and f'<meta name="made-from" content="{inputs}">'.encode() in file.read_bytes()
