"""Calling functions in a child process, where a crash or a hang costs only that call.

ROCm ends the process on a GPU memory fault, on a chip that hiprtc does not know and on one that
rocBLAS has no kernels for. What must survive such things works through a `Worker`.
"""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

from rocarray import interrupts
from rocarray.backends.forking import between_forks

_P = ParamSpec("_P")
_T = TypeVar("_T")

_KEPT_OUTPUT_BYTES = 2000
#: A process stuck in a GPU driver may not end even when it is killed.
_EXIT_SECONDS = 5
_START = (
    "import sys; sys.path[:] = sys.argv[2:]\n"
    "from rocarray.backends.worker import serve; serve(int(sys.argv[1]))"
)


class WorkerError(Exception):
    """A call raised an exception, or the child crashed or hung during it."""

    def __init__(self, message: str, raised: str | None = None) -> None:
        super().__init__(message)
        #: The name of the exception's class, or None if the child did not survive.
        self.raised = raised


class _Child(NamedTuple):
    process: subprocess.Popen[bytes]
    connection: Connection
    #: The pipe that carries its standard output and error.
    output: int


class Worker:
    """A child that keeps its state between calls, and is replaced by a new one after it ends."""

    def __init__(self, seconds: float) -> None:
        #: How long a call may take.
        self.seconds = seconds
        self._child: _Child | None = None

    @property
    def running(self) -> bool:
        return self._child is not None

    def call(self, function: Callable[_P, _T], *arguments: _P.args, **keywords: _P.kwargs) -> _T:
        """The result of a module-level function. Raises WorkerError."""
        try:
            child = self._child = self._child or _start()
        except OSError as error:
            interrupts.pass_on(error)
            raise WorkerError(f"a child process could not be started: {error}") from None
        said = bytearray()
        try:
            with interrupts.suppress(ConnectionError):  # receiving says how it ended
                child.connection.send((function, arguments, keywords))
            raised, result = _receive(child, said, time.monotonic() + self.seconds)
        except TimeoutError as error:
            interrupts.pass_on(error)
            ending = f"the process gave no answer in {self.seconds:g} seconds"
        except (EOFError, OSError) as error:
            interrupts.pass_on(error)
            ending = _ending(child.process)
            while wait([child.output], 0) and _collect(child.output, said):
                pass
        else:
            if raised:
                raise WorkerError(result, raised)
            return cast(_T, result)
        self.stop()
        last_words = said.decode(errors="replace").strip()
        raise WorkerError(f"{ending}: {last_words}" if last_words else ending)

    def kill(self) -> None:
        """End the child from another thread. A call in progress raises WorkerError."""
        if child := self._child:
            child.process.kill()

    def stop(self) -> None:
        """End the child. The next call starts another."""
        child, self._child = self._child, None
        if child:
            child.process.kill()
            child.connection.close()
            os.close(child.output)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.process.wait(_EXIT_SECONDS)

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.stop()


def _start() -> _Child:
    ours, theirs = Pipe()
    output, their_output = os.pipe()
    try:
        process: Any = between_forks(
            subprocess.Popen,
            [sys.executable, "-c", _START, str(theirs.fileno()), *sys.path],
            stdin=subprocess.DEVNULL,
            stdout=their_output,
            stderr=their_output,
            pass_fds=[theirs.fileno()],
        )
    except OSError:
        ours.close()
        os.close(output)
        raise
    finally:
        theirs.close()
        os.close(their_output)
    return _Child(process, ours, output)


def _receive(child: _Child, said: bytearray, deadline: float) -> Any:
    """The child's answer. Its output is read meanwhile, or a full pipe would block it."""
    sources: list[Connection | int] = [child.connection, child.output]
    while (left := deadline - time.monotonic()) > 0:
        ready = wait(sources, min(left, 60))
        if child.output in ready and not _collect(child.output, said):
            sources.remove(child.output)
        if child.connection in ready:
            return child.connection.recv()
    raise TimeoutError


def _collect(output: int, said: bytearray) -> bool:
    """Keep the end of what the child has written. False once it can write no more."""
    more = os.read(output, 1 << 16)
    said += more
    del said[:-_KEPT_OUTPUT_BYTES]
    return bool(more)


def _ending(process: subprocess.Popen[bytes]) -> str:
    try:
        status = process.wait(_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        return "the process stopped answering"
    if status < 0:
        return f"the process was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"the process ended with status {status}"


def serve(descriptor: int) -> None:
    """The child's side: answer calls until the parent has gone."""
    # Ctrl-C is the parent's to handle, and a crash here should not leave a core file.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(descriptor, False)
    with Connection(descriptor) as connection, interrupts.suppress(EOFError, ConnectionError):
        while True:
            function, arguments, keywords = connection.recv()
            answer: tuple[str | None, Any]
            try:
                answer = None, function(*arguments, **keywords)
            except Exception as error:
                interrupts.pass_on(error)
                answer = type(error).__name__, str(error) or type(error).__name__
            connection.send(answer)
