"""Commands about single scans."""

from pathlib import Path
from typing import Annotated

import typer

from radlake.cli.options import Format, FormatOption

app = typer.Typer()


@app.command(rich_help_panel="Single scans")
def features(
    image: Annotated[Path, typer.Argument(help="A NIfTI, NRRD or MetaImage file.")],
    mask: Annotated[Path, typer.Argument(help="Its mask or label map.")],
    params: Annotated[
        Path | None, typer.Option(metavar="Params.yaml", help="A PyRadiomics parameter file.")
    ] = None,
    style: FormatOption = Format.table,
) -> None:
    """Compute one scan's features as PyRadiomics would, without Spark."""
    import pyarrow as pa

    from radlake.cli.output import print_rows, to_json
    from radlake.features.single import extract_features

    values = extract_features(image, mask, params)
    if style is Format.json:
        print(to_json(values, indent=2))
    else:
        rows = pa.table({"feature": list(values), "value": list(values.values())})
        print_rows(rows.schema, rows.to_batches(), style)
