"""One function over many settings: on this machine's cores or on a Dask cluster, and resumable."""

import itertools
import os
import threading
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit.errors import InputError, needs_extra
from crossbandit.experiments.fingerprints import file_digest, files_in, fingerprint, package_digest
from crossbandit.files import PathLike, replacing

Setting = TypeVar("Setting")
Result = dict[str, NDArray[Any]]
Progress = Callable[[int, int], None]

CONNECT_SECONDS = 3
WORKER_SECONDS = 10

_thread = threading.local()


def sweep(
    function: Callable[[Setting], Mapping[str, ArrayLike]],
    settings: Sequence[Setting],
    *,
    threads: int | None = None,
    scheduler: str | None = None,
    resume: PathLike | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """Call `function` on each setting, and return the results in order, each as a dict of arrays.

    The calls run on `threads` threads (one a core by default), or on the Dask cluster at `scheduler`. With `resume`,
    each result is kept in that folder as it comes, and is used again only for the same code and setting. Give an input
    file as a `Path`, so that a change to the file counts as a change to the setting, and so that a
    worker whose copy of it differs fails.

    >>> [result["square"].item() for result in sweep(lambda n: {"square": n * n}, [1, 2, 3])]
    [1, 4, 9]
    """
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}")
    files: list[Path] = []
    if resume is not None:
        Path(resume).mkdir(parents=True, exist_ok=True)
        files = [Path(resume, f"{fingerprint((function, setting))}.npz") for setting in settings]
    results = {index: result for index, file in enumerate(files) if (result := _read(file)) is not None}
    calls = {index: partial(_call, function, setting) for index, setting in enumerate(settings) if index not in results}

    report = progress or (lambda done, total: None)
    report(len(results), len(settings))
    finishing = _on_threads(calls, threads) if scheduler is None or not calls else _on_cluster(calls, scheduler)
    with closing(finishing):  # type: ignore[type-var]
        for index, result in finishing:
            results[index] = result
            if files:
                with replacing(files[index]) as scratch:
                    np.savez(scratch, allow_pickle=False, **result)
            report(len(results), len(settings))
    return [results[index] for index in range(len(settings))]


def stop_if_abandoned() -> None:
    """For long calls to call now and then, so that Ctrl-C or another call's failure need not wait for them."""
    if hasattr(_thread, "abandoned") and _thread.abandoned.is_set():
        raise CancelledError


def _call(function: Callable[[Setting], Mapping[str, ArrayLike]], setting: Setting) -> Result:
    return {name: np.asarray(value) for name, value in function(setting).items()}


def _read(file: Path) -> Result | None:
    """A kept result, or None if it is missing or damaged and must be worked out again."""
    try:
        with file.open("rb") as opened, np.load(opened, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None


def _as_they_finish(executor: Executor, calls: Mapping[int, Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
    futures = {}
    try:
        for index, call in calls.items():
            futures[executor.submit(call)] = index
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        for future in futures:
            future.cancel()


def _on_threads(calls: Mapping[int, Callable[[], Result]], threads: int | None) -> Iterator[tuple[int, Result]]:
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    threads = threads or len(cores) or os.cpu_count()
    if len(calls) == 1 or threads == 1:  # in this thread, where Ctrl-C reaches it
        yield from ((index, call()) for index, call in calls.items())
        return
    turns, abandoned = itertools.cycle(cores), threading.Event()

    def start() -> None:
        _thread.abandoned = abandoned
        if cores:  # Linux can leave new threads on one core for a second or more, so move each, and free it again
            os.sched_setaffinity(0, {next(turns)})
            os.sched_setaffinity(0, cores)

    with ThreadPoolExecutor(threads, initializer=start) as executor:
        try:
            yield from _as_they_finish(executor, calls)
        finally:
            abandoned.set()


def _on_cluster(calls: Mapping[int, Callable[[], Result]], scheduler: str) -> Iterator[tuple[int, Result]]:
    checked = {
        index: partial(_call_if_same, package_digest(), {path: file_digest(path) for path in files_in(call)}, call)
        for index, call in calls.items()
    }
    with _client(scheduler) as client:
        try:
            yield from _as_they_finish(client.get_executor(pure=False), checked)
        except CancelledError:
            raise InputError(f"lost the Dask scheduler at {scheduler}") from None


def _call_if_same(digest: str, files: Mapping[Path, str | None], call: Callable[[], Result]) -> Result:
    if digest != package_digest():
        raise InputError("a Dask worker has another version of crossbandit: install the same one everywhere")
    for path, content in files.items():
        if file_digest(path) != content:
            raise InputError(f"a Dask worker lacks {path}, or has other bytes there: give every machine the same file")
    return call()


@contextmanager
def _client(scheduler: str) -> Iterator[Any]:
    import asyncio

    with needs_extra("cluster"):
        import distributed
    dask: Any = distributed

    async def greet() -> None:
        # A client would wait for ever on a port that accepts and then says nothing, as a dashboard's does.
        secured = dask.Security().get_connection_args("client")
        (await asyncio.wait_for(dask.comm.connect(scheduler, **secured), CONNECT_SECONDS)).abort()

    try:
        with ThreadPoolExecutor(1) as aside:  # a notebook's own thread already runs an event loop
            aside.submit(asyncio.run, greet()).result()
        client = dask.Client(scheduler, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {str(error) or 'no answer'}") from None
    with closing(client):
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {scheduler} has no workers") from None
        yield client
