"""Writes every generated file."""

from docs.generate.pages import generated

for path, text in generated().items():
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, "utf-8")
