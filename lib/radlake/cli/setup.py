"""Commands that prepare a study."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from radlake.cli.options import LakeOption, StudyFile
from radlake.cli.run import context_of

app = typer.Typer()


class Preset(StrEnum):
    """The study files in `conf/presets`."""

    starter = "starter"
    glioma = "glioma"
    cardiac = "cardiac"
    lung_ct = "lung-ct"
    pet_ct = "pet-ct"
    table = "table"


@app.command(rich_help_panel="Start")
def init(
    study: StudyFile,
    preset: Annotated[Preset, typer.Option(case_sensitive=False, help="The kind of study.")] = Preset.glioma,
    lake: LakeOption = None,
) -> None:
    """Write a commented study file to start from, and beside it the JSON Schema that editors read."""
    from radlake.cli.output import say
    from radlake.study.presets import write_preset

    write_preset(preset.value, study, lake=lake)
    say(f"Wrote {study}. Point its sources at your data, then use `radlake check {study}`.")


@app.command(rich_help_panel="Start")
def check(study: StudyFile, lake: LakeOption = None) -> None:
    """Validate a study file, say what would be ingested, and estimate the time. Writes nothing."""
    context = context_of(study, lake)

    from radlake.cli.output import print_table, say
    from radlake.cli.summary import print_findings
    from radlake.stages.preview import preview

    found = preview(context.study, context.lake)
    verdict = "has" if found.error else "is valid, with"
    say(f"{study} {verdict} {found.n_scans:,} scans of {found.n_subjects:,} subjects.")
    if found.centres:
        print_table(
            found.centres, title="A run would find (judged by headers; voxels are checked in the run)"
        )
    if found.read_as:
        print_table(found.read_as, title="Read as")
    print_findings(found.findings)
    if found.error:
        raise found.error
    if total := sum(found.cpu_seconds.values()):
        shares = (
            f"{stage} {each / total:.0%}" for stage, each in found.cpu_seconds.items() if each > total / 100
        )
        say(
            f"\nA run into an empty lake would take roughly {math.ceil(total / 60):,} min of CPU, shared "
            f"among the cores: {', '.join(shares)}."
        )


@app.command(rich_help_panel="Start")
def jars(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="By default, the cache that runs use.")
    ] = None,
    s3: Annotated[bool, typer.Option("--s3", help="Also those for a lake on S3 (700 MB).")] = False,
    azure: Annotated[bool, typer.Option("--azure", help="Also those for a lake on Azure.")] = False,
) -> None:
    """Fetch the jars that Spark needs, and list them."""
    from radlake.lake.jars import default_folder, find_jars

    stores = [name for name, wanted in (("s3", s3), ("azure", azure)) if wanted]
    print(*find_jars(folder.absolute() if folder else default_folder(), stores), sep="\n")
