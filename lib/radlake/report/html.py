"""Fills the templates. Every value is escaped, and a page loads nothing and runs nothing."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined


def _data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def render(template: str, **values: object) -> bytes:
    """Return a page as UTF-8."""
    environment = Environment(
        loader=PackageLoader("radlake.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_uri"] = _data_uri
    return environment.get_template(template).render(values).encode()
