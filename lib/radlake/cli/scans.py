"""Commands about scans outside any study."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from radlake.cli.options import Format
from radlake.errors import Refusal, StudyError

if TYPE_CHECKING:
    import pyarrow as pa

app = typer.Typer()


@app.command(rich_help_panel="Single scans")
def features(
    image: Annotated[
        Path,
        typer.Argument(
            help="A NIfTI, NRRD or MetaImage file; a DICOM folder; or a CSV file with Image and Mask columns."
        ),
    ],
    mask: Annotated[
        Path | None,
        typer.Argument(help="Its mask, label map, RTSTRUCT or SEG, unless that is in the DICOM folder."),
    ] = None,
    params: Annotated[
        str | None,
        typer.Option(metavar="Params.yaml", help="A parameter file, or a configuration such as ibsi:C."),
    ] = None,
    region: Annotated[
        str | None, typer.Option(metavar="NAME", help="The region, if an RTSTRUCT or SEG has several.")
    ] = None,
    maps: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write voxel maps here, in place of the features.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the result here, as CSV.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Processes for a CSV file of scans.", show_default="all cores")
    ] = None,
    style: Annotated[
        Format | None,
        typer.Option(
            "--format", case_sensitive=False, help="How to print.", show_default="table; csv for a CSV file"
        ),
    ] = None,
) -> None:
    """Compute the features or voxel maps of one scan, or of a list of scans, without Spark."""
    _check_out(out, [image, mask, params], style)
    if mask is None and not image.is_dir():
        table = _batch(image, params, region, maps, jobs)
        _show(table, out, style or Format.csv)
        raise typer.Exit(3 if "refused" in table["radlake_status"].to_pylist() else 0)

    import pyarrow as pa

    from radlake.cli.output import say, to_json
    from radlake.scans.files import open_files

    opened, notes = open_files(image, mask, params, region=region)
    for note in notes:
        say(note, stderr=True)
    with opened as case:
        if maps is not None:
            from radlake.features.maps import write_maps

            files = write_maps(case, maps)
            _show(
                pa.table({"feature": [each.stem for each in files], "file": list(map(str, files))}),
                out,
                style,
            )
            return
        found = case.extract()
    for remark in filter(None, (found.reason, found.flag)):
        say(remark, stderr=True)
    names, values = case.params.feature_names(), found.values.tolist()
    if style is Format.json:
        print(to_json(dict(zip(names, values, strict=True)), indent=2))
    else:
        _show(pa.table({"feature": names, "value": values}), out, style)


def _check_out(out: Path | None, inputs: list[Path | str | None], style: Format | None) -> None:
    """Refuse an unusable `--out` before any work is done."""
    if out is None:
        return
    if style not in (None, Format.csv):
        raise StudyError(f"--out writes CSV; leave out --format {style}, or redirect what is printed.")
    if out.resolve() in [Path(each).resolve() for each in inputs if each]:
        raise StudyError(f"--out would overwrite the input {out}; name another file.")
    if out.is_dir() or not out.absolute().parent.is_dir():
        raise StudyError(f"--out {out} is not a file in an existing folder; name one.")


def _batch(
    file: Path, params: str | None, region: str | None, maps: Path | None, jobs: int | None
) -> pa.Table:
    from joblib import cpu_count
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress
    from rich.text import Text

    from radlake.cli.output import printable, say
    from radlake.scans.batch import Batch, Row

    batch, console = Batch.read(file, region=region), Console(stderr=True)
    for repair in batch.repairs:
        say(f"{file}: {repair}.", stderr=True)
    with Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=console, redirect_stdout=False
    ) as bar:
        task = bar.add_task("Extracting features", total=len(batch.cells))

        def done(row: Row, refusal: Refusal | None) -> None:
            if refusal is not None:
                console.print(Text(printable(f"Row {row.number} is refused: {refusal}")), soft_wrap=True)
            bar.advance(task)

        return batch.extract(params, jobs=jobs or cpu_count(), maps=maps, done=done)


def _show(table: pa.Table, out: Path | None, style: Format | None) -> None:
    from radlake.cli.output import print_rows
    from radlake.report.spreadsheets import write_csv

    if out is None:
        print_rows(table.schema, table.to_batches(), style or Format.table)
    else:
        with out.open("wb") as file:
            write_csv(table.schema, table.to_batches(), file)
