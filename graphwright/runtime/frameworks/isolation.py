"""Running another project's native code in a worker process, since a damaged file can crash it.

A worker is a fresh interpreter, which is kept for reuse. Functions, arguments and results are
pickled, so a function's module should be quick to import, and paths must be absolute.
"""

from __future__ import annotations

import faulthandler
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphwright.runtime.extras import CrashError, UnavailableError

_MAX_IDLE = 2
_MAX_REUSED_BYTES = 1 << 27
"""A worker that has held more data than this is ended, so that its memory goes back."""

_READY = b"the worker is ready\n"
_MAIN = (
    "import sys, typing; sys.path.insert(0, sys.argv[1]); import graphwright; "
    f"sys.path[:] = sys.argv[2:]; import {__name__} as module; module._serve()"
)


class Isolated:
    """The function that ``make(*arguments)`` gives, which lives in a worker as long as this does.

    ``name`` is what errors call it, and ``size`` is about how many bytes it holds.
    """

    def __init__(self, name: str, make: Callable[..., Any], *arguments: Any, size: int = 0) -> None:
        self._name, self._worker = name, _acquire()
        release = weakref.finalize(self, self._worker.release, size)
        release.atexit = False
        try:
            self._worker.call(name, _hold, (make, *arguments))
        except BaseException:
            release()
            raise

    def __call__(self, *arguments: Any) -> Any:
        return self._worker.call(self._name, _call_held, arguments)


def call_isolated(
    name: str, function: Callable[..., Any], *arguments: Any, seconds: float = 0, size: int = 0
) -> Any:
    """The result of one call in a worker, which may take ``seconds`` if they are given."""
    worker = _acquire()
    try:
        return worker.call(name, function, arguments, seconds)
    finally:
        worker.release(size)


class _Worker:
    def __init__(self) -> None:
        # It imports this very graphwright, and looks in the working directory last, if at all.
        path = [os.path.abspath(entry) for entry in sys.path if entry]
        path.sort(key=lambda entry: os.path.exists(entry) and os.path.samefile(entry, os.curdir))
        root = Path(__file__).absolute().parents[3]
        self.lock, self.death = threading.Lock(), ""
        try:
            self.process: Any = subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, str(root), *path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=root.anchor,
            )
        except OSError as error:
            raise UnavailableError(f"cannot start a worker process: {error}") from None
        self.stop = weakref.finalize(self, _stop, self.process)
        _workers.add(self)
        last = b""
        for last in self.process.stdout or ():  # Python's start-up files may print.
            if last.endswith(_READY):
                return
        reason = last.decode(errors="replace").strip()
        raise UnavailableError(f"cannot start a worker process with {sys.executable}: {reason}")

    def call(self, name: str, function: Any, arguments: Any, seconds: float = 0) -> Any:
        with self.lock:
            if self.death:
                raise CrashError(f"{name} {self.death}")
            start = time.monotonic()
            try:
                _send(self.process.stdin, (function, arguments, seconds))
                error, result = pickle.load(self.process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                self.death = _cause(self.stop() or 0, 0 < seconds <= time.monotonic() - start)
                raise CrashError(f"{name} {self.death}") from None
            except BaseException:  # The answer must not be taken for that of a later call.
                self.death = "was interrupted"
                self.stop()
                raise
        if error is not None:
            raise error
        return result

    def release(self, size: int) -> None:
        if size > _MAX_REUSED_BYTES or len(_idle) >= _MAX_IDLE:
            self.stop()
            return
        with suppress(CrashError):
            self.call("", _hold, (None,))
            _idle.append(self)


_workers: weakref.WeakSet[_Worker] = weakref.WeakSet()
_idle: list[_Worker] = []


def _acquire() -> _Worker:
    with suppress(IndexError):
        while True:
            if (worker := _idle.pop()).process.poll() is None:
                return worker
    return _Worker()


def _disown_workers() -> None:
    """A fork must neither use its parent's workers, nor keep them alive by holding their pipes."""
    for worker in _workers:
        worker.lock, worker.death = threading.Lock(), "was started by another process"
        worker.stop.detach()
        worker.process.returncode = 0
        worker.process.stdin.raw.close()
        worker.process.stdout.raw.close()
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_workers)


def _stop(process: subprocess.Popen[bytes]) -> int:
    """End a worker, and give its exit status."""
    with suppress(OSError), process:
        process.kill()
    return process.wait()


def _cause(status: int, is_late: bool) -> str:
    if is_late:
        return "did not finish in the time allowed"
    if status == -9:  # SIGKILL
        return "was killed, perhaps for lack of memory"
    if status < 0 or status > 255:  # A signal, or one of Windows's exception codes.
        return f"crashed ({signal.strsignal(-status) if status < 0 else hex(status)})"
    return "stopped without an answer"


def _send(pipe: Any, item: Any) -> None:
    pickle.dump(item, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


# The rest runs in the worker.

_held: list[Callable[..., Any]] = []


def _hold(make: Callable[..., Any] | None, *arguments: Any) -> None:
    _held[:] = [] if make is None else [make(*arguments)]


def _call_held(*arguments: Any) -> Any:
    return _held[0](*arguments)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with open(os.dup(0), "rb") as incoming, open(os.dup(1), "wb") as outgoing:
        for stream in range(3):  # What a library prints must stay out of the pipes.
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
        try:
            outgoing.write(_READY)
            outgoing.flush()
            while True:
                _send(outgoing, _outcome(*requests.get()))
        finally:
            os._exit(1)


def _listen(incoming: Any, requests: queue.SimpleQueue[Any]) -> None:
    """Read requests. The pipe closes with the parent, which ends the worker even in a call."""
    try:
        while True:
            requests.put(pickle.load(incoming))
    finally:
        os._exit(1)


def _outcome(function: Any, arguments: Any, seconds: float) -> tuple[Exception | None, Any]:
    if seconds:  # This timer needs no GIL, which a library that loops for ever may be holding.
        faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        return None, function(*arguments)
    except Exception as error:
        # The class of an extension's exception would have the parent import the extension.
        is_known = type(error).__module__.partition(".")[0] in ("builtins", "graphwright")
        sent = error if is_known else RuntimeError(str(error))
        sent.add_note(f"In the worker process:\n{traceback.format_exc()}")  # Pickling drops it.
        return sent.with_traceback(None), None
    finally:
        faulthandler.cancel_dump_traceback_later()
