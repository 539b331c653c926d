"""What a script imports. Its reference is the recap.pyi that `recap plugin new` writes."""

import json as _json
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from recap_host import HostError as HostError
from recap_host import call, perform, unwrap

# These names exist only for type annotations.
Request = Part = Message = ToolCall = ToolResult = Details = ToolUse = KeptMessage = SimpleNamespace
PreviousSummary = Before = After = PlanRequest = OutlinedMessage = OutlinedTool = SimpleNamespace
Decision = dict


class Unsupported(Exception):
    pass


class InvalidSettings(Exception):
    pass


class Prompt:
    def __init__(self, user: str, *, system: str = "", max_tokens: int = 4096) -> None:
        self.user, self.system, self.max_tokens = user, system, max_tokens


class Response:
    def __init__(self, answer: SimpleNamespace) -> None:
        self.status, self.headers, self.text = answer.status, dict(answer.headers), answer.text
        self.ok = 200 <= self.status < 300

    def json(self) -> Any:
        return _json.loads(self.text)


def _completion(prompt: Prompt) -> object:
    if not isinstance(prompt, Prompt):
        raise TypeError('the model takes a recap.Prompt, as in llm.complete(Prompt("text", system="rules"))')
    return {"complete": {"system": prompt.system, "user": prompt.user, "maxTokens": int(prompt.max_tokens)}}


def _request(
    url: str, *, method: str | None = None, headers: Mapping[str, str] = {}, body: str = "", json: object = None
) -> object:
    headers = {name.lower(): value for name, value in headers.items()}
    if json is not None:
        body, headers = _json.dumps(json), {"content-type": "application/json", **headers}
    method = method or ("POST" if body else "GET")
    return {"fetch": {"method": method, "url": url, "headers": list(headers.items()), "body": body}}


def fetch(url: str, **options: Any) -> Response:
    return Response(call("run", _request(url, **options)))


async def fetch_async(url: str, **options: Any) -> Response:
    return Response(await perform(_request(url, **options)))


def estimate_tokens(text: str) -> int:
    return int(call("estimate-tokens", text))


def log(level: str, text: str) -> None:
    call("log", [level, text])


def _summarize(id: str, *, max_chars: int | None = None, focus: str | None = None) -> str:
    answer = call("summarize", [id, None if max_chars is None else max(0, int(max_chars)), focus])
    if answer.declined is not None:
        raise Unsupported(answer.declined)
    return str(answer.text)


providers = SimpleNamespace(summarize=_summarize)
context = SimpleNamespace(
    message_details=lambda: call("message-details"),
    tail=lambda: call("tail"),
    system_prompt=lambda: call("system-prompt"),
    previous=lambda: call("previous"),
    room_for=lambda text: call("room-for", text),
)
state = SimpleNamespace(
    load=lambda: _json.loads(call("load-state") or "null"),
    save=lambda value: call("save-state", _json.dumps(value, ensure_ascii=False, separators=(",", ":"))),
)
llm = SimpleNamespace(
    max_prompt_tokens=lambda: call("run", {"max-prompt-tokens": None}),
    complete=lambda prompt: call("run", _completion(prompt)),
    complete_async=lambda prompt: perform(_completion(prompt)),
    complete_all=lambda prompts: [unwrap(answer) for answer in call("run-all", [_completion(it) for it in prompts])],
)
