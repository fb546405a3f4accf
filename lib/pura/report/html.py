"""HTML from the templates beside this file. Every value is escaped, unless it is `Markup`."""

from typing import Any

import jinja2
from markupsafe import Markup

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("pura.report"), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)


def render(template: str, **values: Any) -> Markup:
    """Fills in a template."""
    return Markup(_TEMPLATES.get_template(template).render(values))
