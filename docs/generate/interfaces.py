"""The commands, the views and the Python API."""

import inspect
import pkgutil
import re
import tempfile
import textwrap
from enum import EnumType

from typer.main import get_command

from docs.generate.markdown import docstring, joined, names, table
from radlake.cli import app
from radlake.lake import schemas
from radlake.lake.reader import Lake


def _parameter(parameter):
    """Return a row for a command's argument or option."""
    if parameter.param_type_name == "argument":
        spelled = parameter.metavar or parameter.name.upper()
    else:
        kind = parameter.type_descriptor.annotation
        choices = list(kind) if isinstance(kind, EnumType) else ()
        value = "" if parameter.is_flag else parameter.metavar or "/".join(choices) or parameter.name.upper()
        spelled = f"{parameter.opts[0]} {value}".strip()
    default = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    return [f"`{spelled}`", f"`{default}`" if default else "", parameter.help or ""]


def commands():
    """Describe every command. What nearly all of them take is listed once."""
    group, shared, blocks = get_command(app), {}, []
    for name, command in group.commands.items():
        rows = {parameter.name: _parameter(parameter) for parameter in command.params}
        common = {key: rows.pop(key) for key in ("study", "lake", "verbose") if key in rows}
        shared |= common
        arguments = [
            _parameter(it)[0].strip("`") for it in command.params if it.param_type_name == "argument"
        ]
        options = [f"[{row[0].strip('`')}]" for key, row in common.items() if key != "study"]
        usage = " ".join(["radlake", name, *arguments, *options])
        own = table(["Argument or option", "Default", "Meaning"], rows.values()) if rows else ""
        blocks += [f"## {name}", f"```text\n{usage}\n```", command.help, own]
    meanings = table(["Shared by most commands", "Meaning"], [[row[0], row[2]] for row in shared.values()])
    return joined(group.help.partition("\n\n")[2], meanings, *blocks)


def views(public_tables):
    """Describe every view and these tables, with their columns. The other tables are only named."""
    entries = {}
    with tempfile.TemporaryDirectory() as empty, Lake(empty).cursor() as connection:
        for name in schemas.needed_by(" ".join([*schemas.tables(), *schemas.views()])):
            if name in schemas.tables():
                connection.from_arrow(schemas.tables()[name].schema.empty_table()).create_view(name)
            else:
                connection.execute(f"CREATE VIEW {name} AS {schemas.views()[name].query}")
                columns = connection.table(name).columns
                entries[name] = joined(schemas.views()[name].description, _view_columns(name, columns))
    for name in public_tables:
        each = schemas.tables()[name]
        rows = [[f"`{field.name}`", field.metadata[b"comment"].decode()] for field in each.schema]
        entries[name] = joined(each.description, table(["Column", "Meaning"], rows))
    return joined(
        *(joined(f"## {name}", entries[name]) for name in sorted(entries)),
        "## Internal tables",
        "These may change between releases. `schemas/tables` describes their columns.",
        names(name for name in schemas.tables() if name not in entries),
    )


def _view_columns(view, columns):
    """List a view's columns, with the comment of each that it passes on unchanged from one table."""
    query, comments = schemas.views()[view].query, {}
    for source in set(schemas.sources(query)) & set(schemas.tables()):
        for field in schemas.tables()[source].schema:
            comments.setdefault(field.name, set()).add(field.metadata[b"comment"].decode())
    renamed = re.findall(r"\bAS (\w+)", query)
    known = {it: min(comments[it]) for it in columns if len(comments.get(it, ())) == 1 and it not in renamed}
    others = [name for name in columns if name not in known]
    return joined(
        f"{'Columns, besides those below' if known else 'Columns'}:\n{names(others)}." if others else "",
        table(["Column", "Meaning"], [[f"`{name}`", text] for name, text in known.items()]) if known else "",
    )


def _call(name, thing):
    """Write how something is called, without its types."""
    if isinstance(thing, type) and issubclass(thing, Exception):
        return ""
    signature, empty = inspect.signature(thing), inspect.Signature.empty
    parameters = [it.replace(annotation=empty) for it in signature.parameters.values() if it.name != "self"]
    written = f"{name}{signature.replace(parameters=parameters, return_annotation=empty)}"
    written = re.sub(r"=<[^>]*>", "=...", written)  # Such a default prints its address in memory.
    return f"```text\n{textwrap.fill(written, 88, subsequent_indent='    ')}\n```"


def python_api(groups):
    """Describe the objects that each heading lists by import path."""
    blocks = []
    for heading, paths in groups.items():
        blocks.append(f"## {heading}")
        for path in paths:
            thing = pkgutil.resolve_name(path)
            is_built_by_users = not isinstance(thing, type) or "__init__" in vars(thing)
            call = _call(path.rpartition(".")[2], thing) if is_built_by_users else ""
            blocks += [f"### {path}", call, docstring(thing)]
    return joined(*blocks)
