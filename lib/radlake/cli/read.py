"""Commands that read a lake, without a JVM."""

from __future__ import annotations

import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radlake.cli.options import Format, FormatOption, LakeOption, StudyFile
from radlake.errors import RadlakeError, StudyError

if TYPE_CHECKING:
    from radlake.lake.reader import Lake
    from radlake.study.study import Study

app = typer.Typer()

Only = Annotated[list[str] | None, typer.Option(help="Keep only these; may be repeated.")]


def _open(file: Path, lake: str | None) -> tuple[Study, Lake]:
    from radlake.cli.output import say
    from radlake.lake.reader import Lake
    from radlake.lake.record import Record
    from radlake.study.file import load_study

    study = load_study(file, lake=lake)
    if notice := Record.existing(study).notice(study):
        say(notice, stderr=True)
    return study, Lake(study.lake)


@app.command(rich_help_panel="Read")
def sql(
    study: StudyFile,
    query: Annotated[str, typer.Argument(help="A query in DuckDB's SQL; SHOW TABLES lists the views.")],
    style: FormatOption = Format.table,
    lake: LakeOption = None,
) -> None:
    """Query the lake's views."""
    from radlake.cli.output import print_rows

    with _open(study, lake)[1].stream(query) as batches:
        print_rows(batches.schema, batches, style)


@app.command(rich_help_panel="Read")
def export(
    study: StudyFile,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv or .parquet file.")] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the normalized images and their masks here.")
    ] = None,
    prepared: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the preprocessed images and all masks here.")
    ] = None,
    harmonization: Annotated[
        list[str] | None, typer.Option(help="Keep these in place of the unharmonized rows; may be repeated.")
    ] = None,
    normalization: Only = None,
    discretization: Only = None,
    sequence: Only = None,
    phase: Only = None,
    region: Only = None,
    cohort: Annotated[
        bool,
        typer.Option("--cohort", help="Apply the study's exclusions, and add scanner and clinical columns."),
    ] = False,
    lake: LakeOption = None,
) -> None:
    """Write the features as a wide table: a row per scan and cell, a column per feature."""
    from radlake.cli.output import say
    from radlake.keys import NONE
    from radlake.lake.export import CELL, export_features
    from radlake.stages.cohort import cohort_table

    if not (out or images or prepared):
        raise StudyError("Say where to write: --out FILE for the features, --images DIR or --prepared DIR.")
    settings, opened = _open(study, lake)
    inputs = filter(os.path.exists, settings.inputs())
    if out and out.exists() and any(map(out.samefile, inputs)):
        raise StudyError(
            f"{out}: the study reads this file, and the export would replace it; choose another name."
        )
    chosen = (sequence, phase, region, normalization, discretization, harmonization or [NONE])
    only = {column: values for column, values in zip(CELL, chosen, strict=True) if values}
    variables = cohort_table(settings, opened) if cohort else None
    kept = None if variables is None else variables.index
    if out:
        rows, features = export_features(opened, out, only=only, variables=variables)
        say(f"Wrote {rows:,} rows of {features:,} features to {out}")
    if images:
        from radlake.stages.normalized import export_images

        say(f"Wrote {export_images(opened, images, only=only, cohort=kept):,} images to {images}")
    if prepared:
        from radlake.lake.prepared import export_prepared

        say(f"Wrote {export_prepared(opened, prepared, only=only, cohort=kept):,} volumes to {prepared}")


@app.command(rich_help_panel="Read")
def status(
    study: StudyFile,
    style: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="csv gives the counts.")
    ] = Format.table,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
    lake: LakeOption = None,
) -> None:
    """Show what each centre delivered, and what needs attention."""
    import pyarrow as pa

    from radlake.cli.output import print_rows, to_json
    from radlake.lake.status import account
    from radlake.study.file import load_study

    state = account(load_study(study, lake=lake))
    if as_json or style is Format.json:
        print(to_json(state, indent=2))
    elif style is Format.csv:
        counts = pa.Table.from_pylist(state["centres"])
        print_rows(counts.schema, counts.to_batches(), style)
    else:
        _print_status(state)


def _print_status(state: dict[str, Any]) -> None:
    from radlake.cli.output import print_table, say
    from radlake.cli.summary import print_findings

    say(f"{state['study']} ({state['lake']})", style="bold")
    if run := state["last_run"]:
        outcome = (
            "still running, or killed"
            if run["outcome"] == "running"
            else f"{run['outcome']} in {run['seconds']} s"
        )
        say(f"Last run: {run['started']}, {outcome}; {run['newly_refused']:,} newly refused.")
    say(state["notice"] or "Up to date with the study file.")
    say(
        f"{state['feature_vectors']:,} feature vectors, {state['experiment_cells']:,} experiment cells, "
        f"{state['frozen_fits']:,} frozen fits."
    )
    if state["centres"]:
        print_table(state["centres"], title="Deliveries")
    if state["drifted"]:
        print_table(state["drifted"], title="Drifted from the frozen fit: check the scanner and its protocol")
    print_findings(state)


@app.command(rich_help_panel="Read")
def ui(
    study: StudyFile,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 5000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    lake: LakeOption = None,
) -> None:
    """Serve MLflow's UI on the study's runs."""
    from radlake.cli.output import say
    from radlake.tracking import store
    from radlake.tracking.ledger import Ledger

    settings, _ = _open(study, lake)
    uri, database = store.tracking_uri(settings), store.own_database(settings)
    if uri is None:
        raise StudyError("A lake on an object store has no MLflow store of its own; set mlflow.tracking_uri.")
    ledger = Ledger.read(settings.lake)
    page = partial(
        store.runs_page, experiment_id=ledger.experiment_id, owner=None if database else ledger.owner
    )
    if uri.startswith(("http:", "https:", "databricks")):
        say(f"The runs are on the MLflow server; open {page(store.without_credentials(uri))}")
        return
    if database and not database.exists():
        raise RadlakeError("Nothing has been logged to MLflow yet; add an experiment and use `radlake run`.")
    say(f"MLflow's UI: {page(f'http://{host}:{port}')} (Ctrl-C stops it)")
    store.set_environment()
    options = ["--host", host, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    if artifacts := store.artifact_root(settings):
        options += ["--default-artifact-root", artifacts]
    command = [sys.executable, "-m", "mlflow", "server", *options]
    os.execve(
        sys.executable, command, os.environ | store.SERVER_ENVIRONMENT | {"MLFLOW_BACKEND_STORE_URI": uri}
    )
