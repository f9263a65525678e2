"""Writing a file so that it appears whole or not at all, and no short write goes unnoticed.

Each function takes `fill`, which writes the contents to the stream that it is given. Unlike a
`with` block, a call leaves no moment at which a signal could skip the cleaning up.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import os
import stat
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from rocarray import interrupts

#: How the name of an unfinished file begins. Only a killed process leaves one.
PARTIAL = ".rocarray-partial-"
_ACCESS_LIST = "system.posix_acl_access"
#: What to do about each failure. Any other exception, such as a signal handler's, passes as it is.
_REMEDIES = {
    errno.ENOENT: "there is no folder for it; make that first",
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG),
        "make room for the new file beside the old one, or name another place",
    ),
    **dict.fromkeys(
        (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY),
        "it must be writable, and its folder must let it be replaced; name another place",
    ),
}


class Stream:
    """A binary file whose `write` takes all that it is given, or raises.

    NumPy does not take it for a file of the system's, so it calls `write` and not `tofile`, which
    loses the failure of its last block.
    """

    def __init__(self, file: Any) -> None:
        self._file = file
        # Only an unbuffered file may take a part. `tempfile` wraps its files in another object.
        self._is_raw = isinstance(getattr(file, "file", file), io.RawIOBase)

    def write(self, data: bytes | memoryview) -> int:
        left = memoryview(data)
        nbytes = left.nbytes
        if not self._is_raw:
            self._file.write(data)
            return nbytes
        while left.nbytes:
            if not (count := self._file.write(left)):
                raise BlockingIOError(errno.EAGAIN, "the file takes no more; make it blocking")
            left = left.cast("B")[count:]
        return nbytes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


Fill: TypeAlias = Callable[[Any], object]


def write(operation: str, path: str | os.PathLike[str], fill: Fill) -> None:
    """Write where `open(path, "wb")` would, and to the disk. A failure leaves what was there."""
    try:
        _write(os.fspath(path), fill)
    except OSError as error:
        interrupts.pass_on(error)
        if error.errno not in _REMEDIES:
            raise
        cause = f"{operation}: cannot write {os.fspath(path)} ({error.strerror})"
        raise OSError(error.errno, f"{cause}: {_REMEDIES[error.errno]}") from error


def write_open(file: Any, fill: Fill) -> None:
    """Write to a file that is already open, and flush it so that a failure shows now."""
    fill(Stream(file))
    if hasattr(file, "flush"):
        file.flush()


def replace(path: str | os.PathLike[str], fill: Fill, mode: int) -> None:
    """Rename a new file over whatever has that name. The umask applies to `mode`."""
    partial = os.path.join(os.path.dirname(path), PARTIAL + os.urandom(8).hex())
    try:
        with open(partial, "xb", 0, opener=functools.partial(os.open, mode=mode)) as file:
            fill(Stream(file))
        os.replace(partial, path)
    except BaseException:
        with _ignoring(errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.EROFS):  # never made
            os.unlink(partial)
        raise


def _write(path: str, fill: Fill) -> None:
    def fill_and_sync(stream: Any) -> None:
        fill(stream)
        os.fsync(stream.fileno())

    with contextlib.ExitStack() as opened:
        try:
            old = opened.enter_context(open(path, "wb", 0, opener=_open_as_it_is))
        except FileNotFoundError as error:
            interrupts.pass_on(error)
            old = None
        if old is None:
            replace(_behind_links(path), fill_and_sync, 0o666)
            return
        status = os.fstat(old.fileno())

        def succeed_old(stream: Stream) -> None:
            _copy_permissions(old.fileno(), stream.fileno())
            fill_and_sync(stream)

        if not stat.S_ISREG(status.st_mode):
            fill(Stream(old))
        elif status.st_size and status.st_nlink:
            replace(_behind_links(path), succeed_old, 0o600)
        else:
            # An empty or nameless file is a temporary one, which its maker may read through the
            # descriptor that it holds.
            try:
                old.truncate(0)
                fill_and_sync(Stream(old))
            except BaseException:
                old.truncate(0)
                raise


def _open_as_it_is(path: str, flags: int) -> int:
    return os.open(path, flags & ~(os.O_CREAT | os.O_TRUNC))


def _behind_links(path: str) -> str:
    """`os.path.realpath` would swallow a signal handler's TimeoutError."""
    with _ignoring(errno.EINVAL, errno.ENOENT):  # not a link, or nothing yet
        while True:
            path = os.path.join(os.path.dirname(path), os.readlink(path))
    return path


def _copy_permissions(old: int, new: int) -> None:
    """As far as this user and this file system may set them."""
    status = os.fstat(old)
    steps: list[Callable[[], None]] = [
        lambda: os.fchown(new, -1, status.st_gid),
        lambda: os.setxattr(new, _ACCESS_LIST, os.getxattr(old, _ACCESS_LIST)),
        lambda: os.fchmod(new, stat.S_IMODE(status.st_mode)),
        lambda: os.fchown(new, status.st_uid, -1),
    ]
    for step in steps:
        with _ignoring(errno.EPERM, errno.EINVAL, errno.ENODATA, errno.ENOTSUP, errno.ENOSYS):
            step()


@contextlib.contextmanager
def _ignoring(*numbers: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        interrupts.pass_on(error)
        if error.errno not in numbers:
            raise
