"""The command that scores patients."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from radlake.cli.care import locked
from radlake.cli.options import Format, FormatOption, LakeOption, StudyFile, Verbose
from radlake.cli.run import NEWLY_REFUSED
from radlake.errors import StudyError

app = typer.Typer()

_PATIENT, _WHICH = "One patient, or a table of features", "Which model"
_COUNTS = """
SELECT experiment, cohort, sequence, phase, region, centre,
  count(DISTINCT key) FILTER (reason IS NULL AND NOT in_training) AS scored_new,
  count(DISTINCT key) FILTER (reason IS NULL AND in_training) AS scored_in_training,
  count(DISTINCT key) FILTER (reason IS NOT NULL) AS refused
FROM predictions WHERE list_contains(?, model_key) GROUP BY ALL ORDER BY ALL
"""
_REASONS = """
SELECT DISTINCT reason FROM predictions WHERE list_contains(?, model_key) AND reason IS NOT NULL
ORDER BY reason LIMIT 10
"""


def _files(text: str) -> Any:
    return typer.Option(metavar="[PART=]FILE", help=text, rich_help_panel=_PATIENT, show_default=False)


Choice = Annotated[
    str | None, typer.Option(metavar="NAME", help="Narrows the choice of model.", rich_help_panel=_WHICH)
]


@app.command(rich_help_panel="Single scans")
def predict(
    study: StudyFile,
    image: Annotated[
        list[str] | None, _files("NIfTI, NRRD or MetaImage. T1w=FILE names its sequence.")
    ] = None,
    mask: Annotated[list[str] | None, _files("Its label map. PART is a sequence, phase or region.")] = None,
    brain_mask: Annotated[list[str] | None, _files("Its brain mask.")] = None,
    csf: Annotated[list[str] | None, _files("Its map of cerebrospinal fluid.")] = None,
    gm: Annotated[list[str] | None, _files("Its map of grey matter.")] = None,
    wm: Annotated[list[str] | None, _files("Its map of white matter.")] = None,
    preprocessed: Annotated[
        bool, typer.Option("--preprocessed", help="Skip the study's preprocessing.", rich_help_panel=_PATIENT)
    ] = False,
    features: Annotated[
        str | None,
        typer.Option(metavar="TABLE", help="Features and variables, a row each.", rich_help_panel=_PATIENT),
    ] = None,
    values: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Such as age=61.", rich_help_panel=_PATIENT),
    ] = None,
    experiment: Choice = None,
    cohort: Choice = None,
    sequence: Choice = None,
    phase: Choice = None,
    region: Choice = None,
    style: FormatOption = Format.table,
    lake: LakeOption = None,
    verbose: Verbose = False,
) -> None:
    """Score one patient without Spark; with no image or table, score the lake into `predictions`."""
    wanted = {
        "experiment": experiment,
        "cohort": cohort,
        "sequence": sequence,
        "phase": phase,
        "region": region,
    }
    roles = {"image": image, "mask": mask, "brain_mask": brain_mask, "csf": csf, "gm": gm, "wm": wm}
    files = _distinct(_file(role, text) for role, texts in roles.items() for text in texts or ())
    stated = _distinct(map(_value, values or ()))
    if (files or preprocessed) and (features or not image):
        raise StudyError("Masks and --preprocessed go with --image, and none of them with --features.")
    if image or features:
        _score_given(study, lake, wanted, stated | files | {"preprocessed": preprocessed}, features, style)
    elif stated:
        raise StudyError(
            "--set goes with --image or --features; the lake's scans take values from its sheets."
        )
    else:
        _score_lake(study, lake, wanted, style)


def _file(role: str, text: str) -> tuple[str, str]:
    part, named, path = text.partition("=")
    return (f"{role}:{part}", path) if named and not Path(text).exists() else (role, text)


def _value(text: str) -> tuple[str, str]:
    name, stated, value = text.partition("=")
    if not stated:
        raise StudyError(f"--set {text} has no value; write {text}=VALUE, or {text}= if it is unknown.")
    return name, value


def _distinct(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise StudyError(f"{name} is given twice; keep one, or say which sequence each is for.")
    return found


def _score_given(
    study: Path,
    lake: str | None,
    wanted: Mapping[str, str | None],
    inputs: Mapping[str, Any],
    table: str | None,
    style: Format,
) -> None:
    import pyarrow as pa

    from radlake.cli.output import print_rows, say
    from radlake.lake.models import load_model

    model = load_model(study, lake=lake, **wanted)
    if table is None:
        scores = model.predict(inputs)
    else:
        from radlake.predict.tables import read_patients

        identifiers, patients, repairs = read_patients(table, model.bundle)
        for repair in repairs:
            say(f"{table}: {repair}.", stderr=True)
        scores = identifiers.join(model.predict(patients.assign(**inputs), strict=False))
    summary = model.bundle.summary
    about = {"model": summary.name, f"corrected_{summary.metric}": summary.corrected_value}
    rows = pa.Table.from_pandas(scores.assign(**about), preserve_index=False)
    print_rows(rows.schema, rows.to_batches(), style)
    if table is not None and scores["reason"].notna().any():
        raise typer.Exit(NEWLY_REFUSED)


def _score_lake(study: Path, lake: str | None, wanted: Mapping[str, str | None], style: Format) -> None:
    with locked(study, lake) as (context, record):
        from radlake.cli.output import print_rows
        from radlake.stages import predict as stage

        scored = stage.run(context, record, wanted)
    counts = context.lake.arrow(_COUNTS, [scored.model_keys])
    print_rows(counts.schema, counts.to_batches(), style)
    for row in context.lake.rows(_REASONS, [scored.model_keys]):
        context.say(f"Refused: {row['reason']}")
    done = "The scores are" if context.tasks_run else "Nothing new to score. The scores are"
    context.say(f"{done} in the `predictions` table; those with in_training are not held-out scores.")
    if scored.newly_refused:
        raise typer.Exit(NEWLY_REFUSED)
