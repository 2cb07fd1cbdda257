import pytest

from crossbandit import _jit


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    if not _jit.COMPILED:
        pytest.skip("these tests are of the compiler")
    monkeypatch.setenv("CROSSBANDIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
