import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import crossbandit
from crossbandit import InputError
from crossbandit.cli import app

RECORD_KERNELS = """
from crossbandit._jit import uncompiled

plain = uncompiled.kernel
def kernel(function):
    run = plain(function)
    return lambda *arguments: (ran.add(function.__name__), run(*arguments))[1]
ran, uncompiled.kernel = set(), kernel

from crossbandit.cli import warmup
warmup.main(warmup.PARTS, None)
print(*ran)
"""


def kernels_in(source):
    for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
        if isinstance(node, ast.FunctionDef) and "_jit.kernel" in map(ast.unparse, node.decorator_list):
            yield node.name
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "_jit.bind":
            yield ast.unparse(node.args[0]).rpartition(".")[2]


def test_the_warm_up_reaches_every_kernel_and_they_all_run_uncompiled(tmp_path):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "CROSSBANDIT_CACHE": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", RECORD_KERNELS], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    sources = [path for path in Path(crossbandit.__file__).parent.rglob("*.py") if "_jit." in path.read_text("utf-8")]
    kernels = {name for source in sources for name in kernels_in(source)}
    assert len(kernels) > 10
    assert kernels <= set(done.stdout.splitlines()[-1].split()), "add a call that reaches it to cli/warmup.py"
    assert not list(tmp_path.iterdir())


def test_an_unknown_part_is_refused():
    with pytest.raises(InputError, match="unknown part 'bider'"):
        CliRunner().invoke(app, ["compile", "bider"], catch_exceptions=False)


def test_a_cache_that_cannot_be_written_fails_the_build(tmp_path, monkeypatch, capfd):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CROSSBANDIT_CACHE", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr("crossbandit._jit.COMPILED", True)
    assert CliRunner().invoke(app, ["compile", "learners"]).exit_code == 2
    assert "Not a directory" in capfd.readouterr().err
