from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tailfocus.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template(template).render(values)
