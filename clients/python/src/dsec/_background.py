"""The one event loop, in a thread of its own, that serves blocking calls and renews leases."""

import asyncio
import atexit
import concurrent.futures
import os
import threading
from collections.abc import Coroutine

_EXIT_PATIENCE_S = 15


class _Background:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.loop: asyncio.AbstractEventLoop | None = None
        self.thread: threading.Thread | None = None
        self.chores: set[concurrent.futures.Future[None]] = set()


_state = _Background()


def background_loop() -> asyncio.AbstractEventLoop:
    with _state.lock:
        if _state.loop is None:
            loop = asyncio.new_event_loop()
            _state.thread = threading.Thread(target=loop.run_forever, name="dsec", daemon=True)
            _state.thread.start()
            _state.loop = loop
        return _state.loop


def is_background_thread() -> bool:
    return threading.current_thread() is _state.thread


def do_before_exit(work: Coroutine[object, None, None]) -> "concurrent.futures.Future[None]":
    """Starts the work and returns at once, so it is safe in a finalizer."""
    chore = asyncio.run_coroutine_threadsafe(work, background_loop())
    _state.chores.add(chore)
    chore.add_done_callback(_state.chores.discard)
    return chore


def bequeath(inherited: object) -> None:
    """Keeps what a forked child has inherited from ever being finalized, even at its exit.

    The child shares its parent's epoll set. Closing a connection would take it out of that, and the
    parent would wait on it for ever.
    """
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _start_afresh() -> None:
    global _state
    if _state.loop is not None:
        bequeath(_state)
    _state = _Background()


@atexit.register
def _finish() -> None:
    if _state.loop is None:
        return
    concurrent.futures.wait(list(_state.chores), _EXIT_PATIENCE_S)
    # That closes each pool, after its clean-ups.
    closing = asyncio.run_coroutine_threadsafe(_state.loop.shutdown_asyncgens(), _state.loop)
    concurrent.futures.wait([closing], _EXIT_PATIENCE_S)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
