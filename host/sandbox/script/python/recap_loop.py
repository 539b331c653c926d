"""An asyncio event loop that needs no sockets. The standard one cannot start without a socket pair."""

import asyncio
import functools
import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any


class Loop(asyncio.BaseEventLoop):
    def __init__(self, wait: Callable[[Any], None]) -> None:
        super().__init__()
        self._selector = SimpleNamespace(select=wait)

    def _process_events(self, events: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass


def install(wait: Callable[[Any], None]) -> None:
    """From now on `asyncio.run` works. When it is idle it calls `wait` with a number of seconds, or None."""
    asyncio.events.new_event_loop = asyncio.new_event_loop = lambda: Loop(wait)


def synchronous(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(*arguments: object) -> Any:
        returned = function(*arguments)
        return asyncio.run(returned) if inspect.iscoroutine(returned) else returned

    return run
