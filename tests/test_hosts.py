"""Signals, consoles and disks as other systems have them."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from crossbandit import files

WRITER = """
import os, signal, sys
from crossbandit.files import replacing

number = int(sys.argv[1])
signal.signal(number, getattr(signal, sys.argv[2]))
with replacing("old.csv") as first, replacing("new.csv") as second:
    first.write_text("half")
    os.kill(os.getpid(), number)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_termination_leaves_no_partial_file(tmp_path, name):
    def write(disposition):
        command = [sys.executable, "-c", WRITER, str(int(number)), disposition]
        return subprocess.run(command, cwd=tmp_path).returncode, {f.name: f.read_text() for f in tmp_path.iterdir()}

    number = getattr(signal, name)
    (tmp_path / "old.csv").write_text("old")
    assert write("SIG_DFL") == (-number, {"old.csv": "old"})
    assert write("SIG_IGN") == (0, {"old.csv": "half", "new.csv": ""})  # as under nohup


def test_writing_leaves_the_signal_handlers_as_they_were(tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    with files.replacing(tmp_path / "out"):
        pass
    assert signal.getsignal(signal.SIGTERM) == before


def test_macos_is_asked_to_flush_the_drive_for_the_file_and_its_folder(tmp_path, monkeypatch):
    asked = []

    def fcntl(descriptor, command):
        asked.append((os.fstat(descriptor).st_ino, command))
        raise OSError("not supported, as on a network drive")

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC=51))
    with files.replacing(tmp_path / "out"):
        pass
    assert asked == [((tmp_path / "out").stat().st_ino, 51), (tmp_path.stat().st_ino, 51)]


def test_a_narrow_console_gets_escapes():
    program = "from crossbandit import cli; cli.app.command('say')(lambda: print('\\u221aT \\xe9')); cli.main()"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert subprocess.check_output([sys.executable, "-c", program, "say"], env=environment).strip() == b"\\u221aT \xe9"
