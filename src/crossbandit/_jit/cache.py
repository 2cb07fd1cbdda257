"""Compiled kernels on disk, one file for each. A missing, damaged or unwritable file costs only time."""

import functools
import gzip
import hashlib
import logging
import os
import pickle
import platform
import sys
import zlib
from importlib import resources
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

from crossbandit._jit.fingerprint import Fingerprint
from crossbandit.errors import InputError
from crossbandit.files import replacing

# The processor that an image is compiled for, as LLVM's name and features. On x86 it is the level x86-64-v3 (AVX2).
_X86_V3 = "+avx,+avx2,+bmi,+bmi2,+cx16,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3,+xsave"
PORTABLE = ("x86-64-v3", _X86_V3) if platform.machine().lower() in ("x86_64", "amd64") else ("generic", "")

# Numba's settings that change the code that it makes.
_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE", "USING_SVML")

write_errors: list[Exception] = []


def folder() -> Path:
    return Path(os.path.expanduser(os.environ.get("CROSSBANDIT_CACHE") or user_cache_path("crossbandit")))


def target_settings(native: bool) -> dict[str, str]:
    """The environment variables that make a new process compile for this processor or, if it runs that, PORTABLE."""
    host = get_host_cpu_name(), get_host_cpu_features()
    name, features = host if native or not _runs_portable_code(host[1]) else PORTABLE
    return {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}


def _runs_portable_code(features: str) -> bool:
    return set(PORTABLE[1].split(",")) <= {"", *features.split(",")}


class KernelCache(NullCache):  # type: ignore[misc]
    """Stands in for Numba's cache, which needs a writable folder and source files, and trusts what it reads."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        digest = Fingerprint(self.kernel, signature).digest
        system, *processor = context.codegen().magic_tuple()
        either = numba.config.CPU_NAME is None and _runs_portable_code(processor[1])
        for target in (processor, PORTABLE) if either else (processor,):
            if saved := _read(self._path(digest, system, *target)):
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *pickle.loads(saved))
        _say_once(logging.INFO, "Compiling for this machine; later runs start faster.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        fingerprint = Fingerprint(self.kernel, signature)
        if not fingerprint.reliable or compiled.library.has_dynamic_globals:  # the latter are this process's addresses
            return
        path = self._path(fingerprint.digest, *compiled.codegen.magic_tuple())
        saved = serialize.dumps(compiled._reduce())
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as scratch:
                scratch.write_bytes(gzip.compress(saved, compresslevel=1))
        except (OSError, InputError) as error:
            write_errors.append(error)
            advice = "Set CROSSBANDIT_CACHE to a writable folder, or every run will compile again."
            _say_once(logging.WARNING, f"Cannot save compiled code in {folder()}. {advice}")

    def _path(self, *parts: str) -> Path:
        settings = [getattr(numba.config, name) for name in _SETTINGS]
        key = hashlib.sha256(repr((_toolchain(), settings, parts)).encode()).hexdigest()
        return folder() / f"{self.kernel.py_func.__name__.strip('_<>')}-{key[:32]}.kernel"


def _read(path: Path) -> bytes | None:
    try:
        return gzip.decompress(path.read_bytes())  # which verifies a checksum
    except (OSError, EOFError, zlib.error):
        return None


def _toolchain() -> tuple[str, ...]:
    python = f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"
    return python, numba.__version__, llvmlite.__version__, np.__version__, _OWN_SOURCE


def _own_source() -> str:
    """This package extends the compiler, so every kernel depends on all of it."""
    files = sorted(resources.files(__package__).iterdir(), key=lambda file: file.name)
    return hashlib.sha256(b"".join(f.read_bytes() for f in files if f.name.endswith((".py", ".pyc")))).hexdigest()


_OWN_SOURCE = _own_source()  # read on import, so that it describes the code that is running


@functools.cache
def _say_once(level: int, message: str) -> None:
    logging.getLogger("crossbandit").log(level, message)
