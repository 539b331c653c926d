"""The only channel from the interpreter to the host."""

import asyncio
import functools
import itertools
import json
from types import SimpleNamespace
from typing import Any

from wit_world.imports import runtime  # type: ignore[import-not-found]

source = runtime.source
tickets = itertools.count()
under_way: dict[int, asyncio.Future[SimpleNamespace]] = {}


class HostError(Exception):
    """recap's refusal of a completion, a request or a state."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def call(operation: str, argument: object = None) -> Any:
    request = json.dumps({operation: argument}, ensure_ascii=False)
    # The host would refuse half of a surrogate pair as invalid text.
    answer = runtime.call(request.encode(errors="replace").decode())
    return unwrap(json.loads(answer, object_hook=lambda fields: SimpleNamespace(**fields)))


def unwrap(answer: SimpleNamespace) -> Any:
    if hasattr(answer, "kind"):
        raise HostError(answer.kind, answer.message)
    return answer.value


@functools.cache
def slots(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    """The host accepts four calls at a time. Each loop needs its own semaphore, and `asyncio.run` makes new loops."""
    return asyncio.Semaphore(4)


async def perform(host_call: object) -> Any:
    async with slots(asyncio.get_running_loop()):
        ticket = next(tickets)
        call("start", [ticket, host_call])
        under_way[ticket] = asyncio.get_running_loop().create_future()
        try:
            return unwrap(await under_way[ticket])
        finally:
            del under_way[ticket]
            call("cancel", ticket)


def wait(seconds: float | None) -> None:
    """Waits until a host call ends, or the time is up."""
    if seconds is None and not under_way:
        raise RuntimeError("it waits for something that nothing will finish")
    if ended := call("wait", seconds):
        ticket, answer = ended
        if not under_way[ticket].done():
            under_way[ticket].set_result(answer)
