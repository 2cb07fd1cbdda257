"""An edit changes a kernel's digest if, and only if, it can change the machine code."""

import re
from pathlib import Path
from types import ModuleType

import numba
import pytest

import crossbandit
from crossbandit import _jit
from crossbandit._jit.fingerprint import Fingerprint

LIBRARY = """
import enum
import numpy as np
from typing import NamedTuple
from crossbandit import _jit

RATE, TABLE, PAIR, UNUSED, Real = 0.5, np.array([1.0, 2.0]), (1, (2, 3)), 7, np.float32

class Side(enum.IntEnum):
    BUY = 1

class Span(NamedTuple):
    low: int
    high: int = 9

@_jit.inline
def scale(number, by=2):
    "Says what it does."
    return Real(number * by * RATE) + TABLE[0] + Side.BUY + Span(0).high  # and why

@_jit.state
class FingerprintedPart(NamedTuple):
    first: float
    second: float

    def total(self):
        return scale(self.first) + self.second

    def describe(self):
        return "only Python calls this"

@_jit.state
class FingerprintedWhole(NamedTuple):
    part: FingerprintedPart

    def step(self):
        return self.part.total() - 1

def plain():
    return "python"
"""
CALLER = """
@library._jit.kernel
def run(state):
    return state.step() + library.PAIR[0]
"""


def digest(source):
    library = ModuleType("library")
    exec(source, vars(library))
    caller = {"library": library, "__name__": "caller"}
    exec(CALLER, caller)
    state = library.FingerprintedWhole(library.FingerprintedPart(1.0, 2.0))
    return Fingerprint(caller["run"], [numba.typeof(state)]).digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 0.5,", "= 0.25,"),
        ("[1.0, 2.0]", "[1.0, 3.0]"),
        ("(2, 3)", "(2, 3.0)"),
        ("np.float32", "np.float64"),
        ("BUY = 1", "BUY = 2"),
        ("int = 9", "int = 8"),
        ("by=2", "by=3"),
        ("number * by", "number + by"),
        ("@_jit.inline", "@_jit.outline"),
        ("first: float\n    second: float", "second: float\n    first: float"),
        ("+ self.second", "+ self.first"),
        ("total() - 1", "total() - 2"),
    ],
)
def test_an_edit_to_compiled_code_counts(old, new):
    assert digest(LIBRARY.replace(old, new)) != digest(LIBRARY)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Says what", "Tells what"),
        ("# and why", "# and how"),
        ("import enum", "\n\nimport enum"),
        (", 7,", ", 8,"),
        ("only Python", "nothing"),
        ('"python"', "None"),
    ],
)
def test_other_edits_do_not(old, new):
    assert old in LIBRARY
    assert digest(LIBRARY.replace(old, new)) == digest(LIBRARY)


def test_what_a_closure_holds_counts():
    def digest_of(rate, offset):
        settings = ModuleType("settings")
        settings.RATE = rate
        return Fingerprint(_jit.kernel(lambda: settings.RATE + offset), []).digest

    assert digest_of(1, 1) == digest_of(1, 1)
    assert len({digest_of(1, 1), digest_of(2, 1), digest_of(1, 2)}) == 3


def test_only_one_package_extends_the_compiler():
    """The digest covers all of `_jit`, but would miss an overload or intrinsic that is defined elsewhere."""
    sources = Path(crossbandit.__file__).parent.rglob("*.py")
    users = {path.parent.name for path in sources if re.search(r"(from|import) numba", path.read_text("utf-8"))}
    assert users == {"_jit"}
