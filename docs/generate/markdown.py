"""Turns docstrings into Markdown."""

import inspect
import textwrap

import griffe


def table(header, rows):
    """Lay out a table, with each cell on one line."""
    lines = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def joined(*blocks):
    """Put a blank line between the blocks that are not empty."""
    return "\n\n".join(block for block in blocks if block)


def sections(thing):
    """Return the parts of an object's own Google-style docstring, as pairs of a kind and its content."""
    parsed = griffe.Docstring(inspect.cleandoc(thing.__doc__ or "")).parse(
        "google", warnings=False, returns_multiple_items=False, returns_named_value=False
    )
    return [(section.kind.value, section.value) for section in parsed]


def prose(thing):
    """Return a docstring without its lists of arguments and attributes."""
    return joined(*(content for kind, content in sections(thing) if kind == "text"))


def attributes(cls):
    """Return what the docstrings of a class and its bases say of each attribute."""
    return {
        entry.name: " ".join(entry.description.split())
        for base in reversed(cls.__mro__)
        if base.__module__.startswith("radlake")
        for kind, content in sections(base)
        if kind == "attributes"
        for entry in content
    }


def docstring(thing):
    """Return a whole docstring."""
    blocks = []
    for kind, content in sections(thing):
        if kind == "text":
            blocks.append(content)
        elif kind in ("parameters", "attributes"):
            heading = "Argument" if kind == "parameters" else "Attribute"
            blocks.append(table([heading, "Meaning"], [[f"`{it.name}`", it.description] for it in content]))
        elif kind == "returns":
            blocks += [
                f"**Returns:** {': '.join(filter(None, [it.annotation, it.description]))}" for it in content
            ]
        elif kind == "raises":
            blocks += [f"**Raises `{it.annotation}`:** {it.description}" for it in content]
        elif kind == "examples":
            blocks += [f"```pycon\n{text}\n```" for _, text in content]
    return joined(*blocks)


def names(words):
    """List names as code."""
    return textwrap.fill(", ".join(f"`{word}`" for word in words), 120, break_on_hyphens=False)
