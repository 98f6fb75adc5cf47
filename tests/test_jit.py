import subprocess
import sys
from subprocess import PIPE

KERNEL = "from radlake.jit import kernel\n{imports}\n@kernel\ndef {name}():\n    return {value}\n"


def test_a_cached_kernel_follows_a_change_to_one_that_it_imports(tmp_path):
    outer = KERNEL.format(imports="from inner import inner", name="outer", value="inner()")
    (tmp_path / "outer.py").write_text(outer)
    command = [sys.executable, "-B", "-c", "from outer import outer; print(outer())"]
    for value in (1, 22):
        (tmp_path / "inner.py").write_text(KERNEL.format(imports="", name="inner", value=value))
        printed = subprocess.check_output(command, cwd=tmp_path)
        assert int(printed) == value


def test_processes_that_need_one_kernel_together_compile_it_once(tmp_path):
    (tmp_path / "one.py").write_text(KERNEL.format(imports="", name="one", value="sum(range(9))"))
    code = "from one import one; print(flush=True); input(); one(); print(len(one.stats.cache_misses))"
    options = {"cwd": tmp_path, "stdin": PIPE, "stdout": PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", code], **options) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(int(process.communicate()[0]) for process in processes) == [0, 1]
