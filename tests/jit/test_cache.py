import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import crossbandit
from crossbandit import _jit
from crossbandit._jit.cache import target_settings

SOURCE = """
@_jit.inline
def scale(number):
    return number * FACTOR

@_jit.kernel
def run(number):
    return scale(number) + 1

@_jit.kernel
def other(number):
    return scale(number) + 2
"""


def load(factor=2):
    """The same module, as a new process would see it."""
    module = {"_jit": _jit, "FACTOR": factor, "__name__": "module"}
    exec(SOURCE, module)
    return module


def outcome(module, name="run"):
    return module[name](10), "loaded" if module[name].stats.cache_hits else "compiled"


def test_code_is_reused_until_a_callee_changes():
    assert [outcome(load(factor)) for factor in (2, 2, 3, 2)] == [
        (21, "compiled"),
        (21, "loaded"),
        (31, "compiled"),
        (21, "loaded"),
    ]


def test_a_constant_changed_after_compiling_does_not_poison_the_cache():
    module = load(2)
    module["run"](10)
    module["FACTOR"] = 3
    module["other"](10)  # links the `scale` that was compiled with 2
    assert outcome(load(3), "other") == (32, "compiled")


@pytest.mark.parametrize(
    "damage",
    [lambda whole: b"", lambda whole: whole[:1000], lambda whole: whole[:900] + bytes([whole[900] ^ 1]) + whole[901:]],
    ids=["empty", "truncated", "flipped"],
)
def test_a_damaged_file_is_compiled_again_and_replaced(cache, damage):
    outcome(load())
    (file,) = cache.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [outcome(load()), outcome(load())] == [(21, "compiled"), (21, "loaded")]


def refuse(code):
    def call(*arguments, **keywords):
        raise OSError(code, os.strerror(code))

    return call


def test_a_full_disk_costs_only_time(cache, monkeypatch, caplog):
    monkeypatch.setattr(Path, "write_bytes", refuse(errno.ENOSPC))
    assert outcome(load()) == (21, "compiled")
    assert not list(cache.iterdir())
    assert "Cannot save compiled code" in caplog.text


def test_a_read_only_cache_is_used(monkeypatch):
    outcome(load())
    for writing in ("mkdir", "touch", "write_bytes"):  # permissions would not stop root
        monkeypatch.setattr(Path, writing, refuse(errno.EROFS))
    assert [outcome(load(2)), outcome(load(3))] == [(21, "loaded"), (31, "compiled")]


PROGRAM = """
import numpy as np
from crossbandit import _jit

@_jit.inline
def at(numbers, index):
    return numbers[index]

@_jit.kernel
def read(numbers, index):
    return at(numbers, index)

try:
    print(read(np.arange(5)[:3], 3), "loaded" if read.stats.cache_hits else "compiled", _jit.__file__)
except IndexError:
    print("IndexError")
"""


def run_program(**settings):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "0"} | settings
    return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True).split()


def test_a_portable_cache_serves_this_processor_and_a_zip_but_not_bounds_checks(tmp_path):
    assert run_program(**target_settings(native=False))[:2] == ["3", "compiled"]
    archive = shutil.make_archive(tmp_path / "library", "zip", Path(crossbandit.__file__).parents[1], "crossbandit")
    assert run_program(PYTHONPATH=archive) == [
        "3",
        "loaded",
        os.path.join(archive, "crossbandit", "_jit", "__init__.py"),
    ]
    assert run_program(NUMBA_BOUNDSCHECK="1") == ["IndexError"]
