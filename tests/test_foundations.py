import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import crossbandit
from crossbandit import InputError, draws
from crossbandit.files import replacing


def test_uniform_is_splitmix64():
    # The generator's first outputs for seed 1234567, from its reference implementation.
    outputs = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [draws.uniform(1234567, counter) for counter in (1, 2, 3)] == [(bits >> 11) / 2**53 for bits in outputs]


def test_streams_are_uncorrelated():
    keys = [draws.stream(0, "a"), draws.stream(1, "a"), draws.stream(0, "b")]
    samples = [[draws.uniform(key, counter) for counter in range(3000)] for key in keys]
    assert np.abs(np.corrcoef(samples) - np.eye(3)).max() < 0.06


@pytest.mark.parametrize("seed", [-1, 0.5, None, "0"])
def test_bad_seed(seed):
    with pytest.raises(InputError, match="seed"):
        draws.stream(seed, "a")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def fail_midway():
        with replacing(path) as scratch:
            scratch.write_text("half")
            raise RuntimeError

    with pytest.raises(RuntimeError):
        fail_midway()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "old")]


def test_type_checkers_see_the_same_public_names():
    source = Path(crossbandit.__file__).read_text(encoding="utf-8")
    declared = {name: home for home, name in re.findall(r"from crossbandit\.(\S+) import (\w+) as", source)}
    assert declared == crossbandit._HOMES
    assert all(getattr(crossbandit, name).__name__ == name for name in declared)


def test_help_imports_nothing_heavy():
    program = "import sys, crossbandit.cli; print(*sorted({'numpy', 'numba', 'pyarrow', 'rich'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.strip() == b""
