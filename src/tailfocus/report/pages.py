"""Filling the HTML templates."""

from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    """A file of templates/, filled in. Text is escaped, so a class name stays text."""
    loader = jinja2.PackageLoader("tailfocus.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.get_template(template).render(values)
