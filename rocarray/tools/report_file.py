"""A command's report: one JSON file, whole after every step, with nothing personal in it."""

from __future__ import annotations

import argparse
import contextlib
import datetime
import getpass
import itertools
import json
import os
import re
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rocarray
from rocarray.backends import atomic_file, disk_cache


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    default = f"rocarray-{command}.json"
    parser.add_argument(
        "--report",
        type=Path,
        metavar="FILE",
        help=f"where to write the report; the default is {default}, numbered if taken",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


class ReportFile:
    """Where a report goes. It takes the place of another file only if told to."""

    def __init__(self, command: str, wanted: Path | None, overwrite: bool) -> None:
        stem = f"rocarray-{command}"
        if overwrite and wanted is None:
            wanted = Path(f"{stem}.json")
        try:
            self.path = _claim(wanted, overwrite) if wanted else _claim_a_free_name(stem)
        except OSError as error:
            raise OSError(
                f"the report cannot be written to {error.filename} ({error.strerror}); "
                "name another place with --report"
            ) from None
        self._command, self._anonymous = command, anonymizer()

    def write(self, data: dict[str, Any]) -> None:
        """Replace the file in one step, and on the disk: a GPU fault can take the machine down."""
        text = json.dumps(self._anonymous(data), indent=1, allow_nan=False) + "\n"
        atomic_file.write(self._command, self.path, lambda stream: stream.write(text.encode()))


def _claim(path: Path, overwrite: bool) -> Path:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a file; give --report a name such as report.json")
    try:
        path.open("a" if overwrite else "x").close()
    except FileExistsError:
        raise ValueError(f"{path} exists; name another file, or add --overwrite") from None
    return path


def _claim_a_free_name(stem: str) -> Path:
    numbers = itertools.count(2)
    path = Path(f"{stem}.json")
    while True:
        try:
            return _claim(path, overwrite=False)
        except ValueError:
            path = Path(f"{stem}-{next(numbers)}.json")


def anonymizer() -> Callable[[Any], Any]:
    """What copies JSON data without the names of the user, the machine and their folders."""
    folders = {
        os.path.expanduser("~"): "~",
        os.getcwd(): "<current folder>",
        str(Path(rocarray.__file__).parents[1]): "<packages>",
        str(disk_cache.folder() or "~"): "<cache>",
        sys.prefix: "<python>",
    }
    rules = [
        (rf"(?<![\w.-]){re.escape(folder)}(?![\w.-])", folders[folder])
        for folder in sorted(folders, key=len, reverse=True)
        if folder not in ("/", "~", "/usr", "/usr/local", "/opt")
    ]
    names = {socket.gethostname(): "<host>"}
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "<user>"
    # Only in paths and addresses, since a user may be called "hip" or "passed".
    rules += [
        (rf"(?<=[/@]){re.escape(name)}(?![\w.])|\b{re.escape(name)}(?=@)", mark)
        for name, mark in names.items()
        if name
    ]
    rules += [(r"/home/[^/\s]+", "/home/<user>"), (r"GPU-[0-9a-fA-F-]{8,}", "GPU-<serial>")]
    patterns = [(re.compile(pattern), mark) for pattern, mark in rules]

    def anonymous(data: Any) -> Any:
        if isinstance(data, dict):
            return {key: anonymous(value) for key, value in data.items()}
        if isinstance(data, list):
            return [anonymous(each) for each in data]
        if isinstance(data, str) and ("/" in data or "@" in data or "GPU-" in data):
            for pattern, mark in patterns:
                data = pattern.sub(mark, data)
        return data

    return anonymous
