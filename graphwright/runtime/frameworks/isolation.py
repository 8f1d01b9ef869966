"""Running another project's native code in a child process, since a damaged file can crash it.

The child is a fork, so it needs no imports and its function need not be picklable. Arguments,
results and exceptions are pickled.
"""

from __future__ import annotations

import faulthandler
import gc
import os
import pickle
import resource
import signal
import socket
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO, NoReturn, TypeVar

from graphwright.errors import GraphwrightError

T = TypeVar("T")


class CrashError(GraphwrightError):
    """The child process died, or used up its time."""


class Isolated:
    """``function``, called in one child process that lasts as long as this object.

    ``name`` is what errors call it. ``cpu_seconds`` limits all calls together.
    """

    def __init__(self, name: str, function: Callable[..., Any], cpu_seconds: float = 0) -> None:
        self._name, self._lock, self._death = name, threading.Lock(), ""
        ours, theirs = socket.socketpair()
        with ours, theirs, warnings.catch_warnings():
            # The child stays clear of other threads' work, which is what Python warns of.
            warnings.simplefilter("ignore", DeprecationWarning)
            if not (child := os.fork()):
                _serve(theirs, function, cpu_seconds)
            self._channel: Any = ours.makefile("rwb")
        self._stop = weakref.finalize(self, _stop, os.getpid(), child, self._channel)

    def __call__(self, *arguments: Any) -> Any:
        with self._lock:
            if self._death:
                raise CrashError(self._death)
            try:
                _send(self._channel, arguments)
                error, result = pickle.load(self._channel)
            except (EOFError, ConnectionError, pickle.UnpicklingError):
                self._death = f"{self._name} {_cause(self._stop() or 0)}"
                raise CrashError(self._death) from None
            except BaseException:  # The answer must not be taken for that of a later call.
                self._death = f"{self._name} was interrupted"
                self._stop()
                raise
        if error is not None:
            raise error
        return result


def call_isolated(name: str, function: Callable[[], T], cpu_seconds: float) -> T:
    """The result of one call, made in a child process."""
    result: T = Isolated(name, function, cpu_seconds)()
    return result


def _send(channel: BinaryIO, item: Any) -> None:
    pickle.dump(item, channel, pickle.HIGHEST_PROTOCOL)
    channel.flush()


def _serve(link: socket.socket, function: Callable[..., Any], cpu_seconds: float) -> NoReturn:
    try:
        gc.freeze()  # The parent's objects are not the child's to finalise.
        faulthandler.disable()
        # It may outlive a parent that is killed, and must not keep that one's locks.
        os.closerange(3, link.fileno())
        os.closerange(link.fileno() + 1, max(os.sysconf("SC_OPEN_MAX"), 0))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        channel: Any = link.makefile("rwb")
        while True:
            _send(channel, _outcome(function, pickle.load(channel)))
    finally:
        os._exit(0)


def _outcome(function: Callable[..., Any], arguments: Any) -> tuple[Exception | None, Any]:
    try:
        return None, function(*arguments)
    except Exception as error:
        error.add_note(f"In the child process:\n{traceback.format_exc()}")  # Pickling drops it.
        try:
            return pickle.loads(pickle.dumps(error)), None
        except Exception:  # Not every extension's exceptions can be pickled.
            return RuntimeError(str(error)), None


def _stop(parent: int, child: int, channel: Any) -> int:
    """End the child, and give the signal that it died of. A fork of the parent does not own it."""
    if os.getpid() != parent:
        return 0
    with suppress(OSError):
        channel.close()
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(child, signal.SIGKILL)
        return max(0, -os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    return 0


def _cause(number: int) -> str:
    if number in (signal.SIGPROF, signal.SIGXCPU):
        return "did not finish in the time allowed"
    if number == signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    return f"crashed ({signal.strsignal(number)})" if number else "stopped without an answer"
