"""A Python project as one script. Its files are in the table below, and appear read-only under /plugin."""

import base64
import contextlib
import errno
import functools
import importlib.machinery
import io
import os
import stat
import sys
import zlib
from collections import defaultdict
from pathlib import Path
from typing import IO, Any

FILES: dict[str, str] = {}
FOLDERS: dict[str, dict[str, None]] = defaultdict(dict)
for path in FILES:
    while path != "/":
        path, name = os.path.split(path)
        FOLDERS[path][name] = None


def locate(path: Any, *tables: Any) -> str:
    absolute = os.path.abspath(os.fsdecode(path))
    if not any(absolute in table for table in tables):
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    return absolute


# An import asks for a file's size several times before it reads the file.
@functools.lru_cache(maxsize=1)
def content(path: str) -> bytes:
    return zlib.decompress(base64.b64decode(FILES[path]))


def open_file(
    file: Any, mode: str = "r", buffering: int = -1, encoding: Any = None, *rest: Any, **named: Any
) -> IO[Any]:
    if mode.strip("rbt"):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), os.fspath(file))
    data = io.BytesIO(content(locate(file, FILES)))
    return data if "b" in mode else io.TextIOWrapper(data, encoding or "utf-8", *rest, **named)


def stat_of(path: Any, **_: Any) -> os.stat_result:
    found = locate(path, FILES, FOLDERS)
    mode, size = (stat.S_IFREG | 0o444, len(content(found))) if found in FILES else (stat.S_IFDIR | 0o555, 0)
    return os.stat_result((mode, 0, 0, 1, 0, 0, size, 0, 0, 0))


class Entry(Path):
    """A path does what `os.DirEntry` does, except to give itself as text."""

    path = property(str)


class Scan(list[Entry], contextlib.ExitStack):
    """What `os.scandir` returns is also used in `with`."""

    def __init__(self, folder: Any = ".") -> None:
        contextlib.ExitStack.__init__(self)
        self.extend(Entry(folder, name) for name in os.listdir(folder))


for module in ("builtins", "io", "_io"):
    vars(sys.modules[module]).update(open=open_file)
for module in ("os", "posix"):
    vars(sys.modules[module]).update(stat=stat_of, lstat=stat_of, scandir=Scan)
    vars(sys.modules[module]).update(listdir=lambda folder=".": list(FOLDERS[locate(folder, FOLDERS)]))
sys.dont_write_bytecode = True
sys.path[:] = ["/plugin/src", "/plugin/packages"]
sys.meta_path.append(importlib.machinery.PathFinder)
# recap looks for `summarize` and the rest in this module.
sys.modules[__name__].__getattr__ = importlib.import_module("app").__getattribute__  # type: ignore[method-assign]
