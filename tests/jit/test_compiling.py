import os
import signal
import threading
from typing import NamedTuple

import numpy as np
import pytest
from numba.core import event

from crossbandit import _jit
from crossbandit._jit import uncompiled


def fresh_kernel():
    @_jit.inline
    def double(number):
        return 2 * number

    return _jit.kernel(lambda number: double(number) + 1)


class OnEachPass(event.Listener):
    def __init__(self, act):
        self.act, self.passes = act, 0

    def on_start(self, started):
        self.passes += 1
        self.act(self.passes)

    def on_end(self, ended):
        pass


@pytest.mark.parametrize("moment", [1, 20, 35, 50])
def test_an_interrupted_compilation_can_be_retried(moment):
    kernel, before = fresh_kernel(), signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupt = OnEachPass(lambda passes: passes == moment and signal.raise_signal(signal.SIGINT))
    try:
        with event.install_listener("numba:run_pass", interrupt), pytest.raises(KeyboardInterrupt):
            kernel(3)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    results = []
    retry = threading.Thread(target=lambda: results.append(kernel(3)), daemon=True)  # which needs the lock to be free
    retry.start()
    retry.join(60)
    assert results == [7]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_forked_during_a_compilation_can_compile():
    class Owner:
        @_jit.cached_property
        def answer(self):
            return fresh_kernel()(3)

    compiling = threading.Event()
    thread = threading.Thread(target=lambda: Owner().answer)
    with event.install_listener("numba:run_pass", OnEachPass(lambda passes: compiling.set())):
        thread.start()
        assert compiling.wait(60)
        if not (child := os.fork()):
            status = 1
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(60)
                status = Owner().answer + fresh_kernel()(0.5)
            finally:
                os._exit(int(status))
        thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7 + 2


@_jit.state
class ByteCounter(NamedTuple):
    counts: np.ndarray

    def add(self, byte, times=1):
        self.counts[byte] += times


def count(state, content, whole, real):
    for place in range(len(content)):
        state.add(content[place])
    state.add(0, times=whole)
    return whole * 2**62, 1 / real


@pytest.mark.parametrize("bind", [_jit.bind, uncompiled.bind], ids=["compiled", "uncompiled"])
def test_a_bound_call_takes_bytes_and_converts_numbers(bind):
    state = ByteCounter(np.zeros(256, np.int64))
    call = bind(count, state, b"", 0, 0.0)
    results = call(b"\xffaa", np.int32(4), 0), call(b"", True, np.float32(4))
    assert results == ((0, np.inf), (2**62, 0.25))
    assert [type(number) for number in results[0]] == [int, float]
    assert state.counts[[0, ord("a"), 255]].tolist() == [5, 2, 1]
    with pytest.raises(TypeError):
        call(b"", 0, None)
