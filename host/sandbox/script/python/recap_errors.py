"""Describes an exception in terms of the author's own source."""

import traceback
from types import SimpleNamespace

from recap import HostError, InvalidSettings, Unsupported

SHOWN_CALLERS = 4
NETWORK_MODULES = {"_ssl", "aiohttp", "httpx", "requests", "ssl", "urllib3"}
NETWORK_FILES = ("/socket.py", "/http/client.py", "/urllib/request.py")
# A built project has its files here, and the rest of its script only loads them.
PROJECT = "/plugin/"
NO_SOCKETS = "A plugin has no sockets. Call services with recap.fetch, which needs the http grant"


def explain(error: BaseException, entry: str) -> dict[str, str]:
    if isinstance(error, Unsupported | InvalidSettings):
        return {"kind": "unsupported" if isinstance(error, Unsupported) else "invalid-settings", "message": str(error)}
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    kind, what = "other", f"{type(error).__name__}: {error}"
    match error:
        case SyntaxError(filename=str(file), lineno=int(line)):
            frames.append((file, line))
            what = f"{type(error).__name__}: {error.msg}"
        case HostError():
            kind, what = error.kind, str(error)
        case SystemExit():
            kind, what = "trap", f"it exited with status {error.code or 0} instead of returning"
        case RecursionError():
            kind = "trap"
    if advice := advise(error, [file for file, _ in frames]):
        what = f"{what.rstrip().rstrip('.')}. {advice}"
    own = [f"{file}:{line}" for file, line in reversed(frames) if not file.startswith(("/", "<", "recap"))]
    own = [f"{file.removeprefix(PROJECT)}:{line}" for file, line in frames[::-1] if file.startswith(PROJECT)] or own
    place, *callers = [it.removeprefix("./") for it in dict.fromkeys(own) or [entry]]
    callers = [caller for caller in callers if not caller.startswith("packages/")]
    lines = [f"{place}: {what}", *(f"  called from {caller}" for caller in callers[:SHOWN_CALLERS])]
    return {"kind": kind, "message": "\n".join(lines)}


def advise(error: BaseException, files: list[str]) -> str | None:
    if any(file.endswith(NETWORK_FILES) for file in files):
        return NO_SOCKETS
    is_project = any(file.startswith(PROJECT) for file in files)
    if isinstance(error, ImportError if is_project else ModuleNotFoundError):
        if error.name in NETWORK_MODULES:
            return NO_SOCKETS
        if is_project:
            return "A package must be in requirements.txt, and must work without compiled code"
        return (
            "A script is one file, with the standard library and recap. "
            "For packages, start a project with `recap plugin new NAME --lang python`"
        )
    if isinstance(error, AttributeError) and isinstance(error.obj, SimpleNamespace):
        return f"It has {', '.join(vars(error.obj))}"
    if isinstance(error, OSError) and error.errno:
        if is_project:
            return (
                "A project can only read its packages' files, and those in src that git does not ignore. Use __file__"
            )
        return "A plugin has no files or processes. Take values from request.settings"
    return None
