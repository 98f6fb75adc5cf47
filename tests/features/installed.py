"""Makes a file look like an installed package that extends radlake."""

import shutil


def install(file, folder, monkeypatch, *, group, entry):
    """Copy a module into a folder on the path, and declare an entry point such as `name = module:Class`."""
    shutil.copy(file, folder / f"{entry.partition(' = ')[2].partition(':')[0]}.py")
    (about := folder / "mine-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[{group}]\n{entry}")
    monkeypatch.syspath_prepend(folder)
