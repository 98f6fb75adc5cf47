import os
import subprocess
import sys

KERNEL = "from radlake.jit import kernel\n{imports}\n@kernel\ndef {name}():\n    return {value}\n"


def test_a_cached_kernel_follows_a_change_to_one_that_it_imports(tmp_path):
    outer = KERNEL.format(imports="from inner import inner", name="outer", value="inner()")
    (tmp_path / "outer.py").write_text(outer)
    command = [sys.executable, "-B", "-c", "from outer import outer; print(outer())"]
    for value in (1, 22):
        (tmp_path / "inner.py").write_text(KERNEL.format(imports="", name="inner", value=value))
        printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tmp_path)})
        assert int(printed) == value
