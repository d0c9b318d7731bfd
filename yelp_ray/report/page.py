"""Rendering a page. Everything that goes in is escaped, and it may load nothing from outside itself."""

from datetime import UTC, datetime
from typing import Any

import jinja2


def render(template: str, **facts: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["as"] = lambda value, form: "" if value is None else format(value, form)
    return environment.get_template(template).render(written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC", **facts)
