# What a recap script can use, beside the standard library.
# A provider defines `summarize(request)`, which returns text, and a planner `plan(request)`, which returns a Decision.
# Both may be async. A script may also define `manifest`, `before_compaction(event)` and `after_compaction(event)`.

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

class Request:
    messages: list[Message]
    """The messages to summarize, oldest first. There may be none."""
    previous_summary: str | None
    """The summary of all that came before, with recap's own sections. Yours replaces it."""
    instructions: str
    """Prose for a model: the headings and rules that the built-in summarizer follows."""
    identifier_policy: Literal["strict", "off", "custom"]
    """Whether paths, hashes and URLs must be copied exactly."""
    identifier_instructions: str | None
    """The rules of a custom policy."""
    focus: str | None
    """What the user wants this summary to favour."""
    trigger: Literal["manual", "threshold", "overflow", "file-size", "other"]
    max_chars: int
    """The room for your text, in UTF-16 units. The excess is trimmed."""
    part: Part
    settings: Any
    """`recap.plugins.<id>.settings` from the config, by default an empty dict."""

class Part:
    """A very large span comes in several calls, each with your summary so far. They count from 1."""

    number: int
    total: int

class Message:
    role: Literal["user", "assistant", "tool", "shell", "custom", "branch-summary", "other"]
    """Only `user` is a person. Mail, notices and other agents arrive as `custom`."""
    text: str
    thinking: str
    tool_calls: list[ToolCall]
    tool_result: ToolResult | None
    """Set on `tool` messages, whose `text` is the output."""
    images: list[str]
    """The media type of each image."""

class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text."""

class ToolResult:
    call_id: str
    tool_name: str
    is_error: bool

class Details:
    id: str | None
    time: str | None
    """On the sender's clock, such as `2026-09-07T09:42:00+02:00`. An unknown offset is left out."""
    origin: Literal["person", "agent", "outside", "runtime", "summary"]
    """Only a person's words may become a request or a rule. Quote `outside` text, and leave `runtime` text out."""
    speaker: str | None
    """A person's name, or the source of other text."""
    tools: list[ToolUse]
    """One for each tool call."""
    cancels: bool
    """Whether a person calls off the request before."""
    retracts: list[str]
    """The values that a person takes back."""

class ToolUse:
    class_: Literal["read", "write", "shell", "plan", "question", "message", "delegate", "schedule", "other"]
    paths: list[str]
    command: str | None

class KeptMessage:
    message: Message
    details: Details

class PreviousSummary:
    text: str
    """What its summarizer wrote, with nothing that recap or the agent added."""
    is_own: bool
    quotations: str
    """The turns that were quoted after it."""

class PlanRequest:
    messages: list[OutlinedMessage]
    """The messages since the last summary, oldest first. There may be none."""
    tokens: int
    """The size of the whole request, with its system prompt and tools where recap knows of them."""
    summary_tokens: int
    """The size of the summary before the messages, or 0."""
    window: int
    keep_recent_tokens: int | None
    """The operator's `keepRecentTokens`."""
    idle_seconds: float | None
    """The time since the conversation's last request."""
    is_cache_warm: bool
    """False once the prompt cache has expired. Changing the conversation then loses no cache."""
    is_forced: bool
    """Whether the request is so near the window that it is compacted even if you give no cut."""
    can_cut: bool
    """False if this agent lets a planner make only stubs."""
    is_summary_free: bool
    """Whether a summary costs no tokens and no wait."""
    settings: Any

class OutlinedMessage:
    role: Literal["user", "assistant", "tool", "shell", "custom", "branch-summary", "other"]
    origin: Literal["person", "agent", "outside", "runtime", "summary"]
    tokens: int
    time: str | None
    """Such as `2026-09-07T07:42:00Z`. Requests to the proxy have no times."""
    tools: list[OutlinedTool]
    """The calls of a reply, or the one call that a result answers."""
    can_stub: bool
    """Whether it is a large tool result that the model has read, with no person's words in it."""

class OutlinedTool:
    class_: Literal["read", "write", "shell", "plan", "question", "message", "delegate", "schedule", "other"]
    paths: list[str]

class Decision(TypedDict, total=False):
    cut: int | None
    """Summarize the messages before this index. recap moves it back to a legal place."""
    stubs: list[int]
    """The indexes of the messages to replace by stubs. Those without `can_stub` stay."""

class Before:
    trigger: str
    message_count: int
    tokens_before: int
    settings: Any

class After(Before):
    tokens_after: int
    summary: str
    summarizer: str
    """A provider's id, or `builtin`."""

class _Context:
    def message_details(self) -> list[Details]:
        """One for each of the request's messages."""
    def previous(self) -> PreviousSummary | None: ...
    def tail(self) -> list[KeptMessage]:
        """The messages that stay after the summary. There are none if the agent has made the cut."""
    def system_prompt(self) -> str | None: ...
    def room_for(self, text: str) -> int:
        """How long a summary may be if it says what `text` says. It is never less than `max_chars`."""

class _State:
    """Up to 256 KiB of JSON that come back at the next compaction, unless they were lost in a restart."""

    def load(self) -> Any:
        """None if nothing was saved."""
    def save(self, value: object) -> None: ...

class Prompt:
    def __init__(self, user: str, *, system: str = "", max_tokens: int = 4096) -> None: ...

class _Llm:
    """The compaction model. It needs the `llm` grant."""

    def complete(self, prompt: Prompt) -> str: ...
    async def complete_async(self, prompt: Prompt) -> str: ...
    def complete_all(self, prompts: Iterable[Prompt]) -> list[str]:
        """Four prompts are under way at a time. It fails if one does."""
    def max_prompt_tokens(self) -> int:
        """The most tokens, by `estimate_tokens`, that a prompt may hold."""

class _Providers:
    def summarize(self, id: str, *, max_chars: int | None = None, focus: str | None = None) -> str:
        """Another provider's text on your messages. Pass your `max_chars` less what you mean to add.
        If that is over half of yours, the text may be longer, as `room_for` allows, and yours still fits."""

context: _Context
providers: _Providers
state: _State
llm: _Llm

class Response:
    ok: bool
    status: int
    headers: dict[str, str]
    """By their names in lower case."""
    text: str
    def json(self) -> Any: ...

def fetch(
    url: str, *, method: str | None = None, headers: Mapping[str, str] = {}, body: str = "", json: object = None
) -> Response:
    """It needs the `http` grant. With `body` or `json`, the method is POST unless you name another."""

async def fetch_async(
    url: str, *, method: str | None = None, headers: Mapping[str, str] = {}, body: str = "", json: object = None
) -> Response: ...
def estimate_tokens(text: str) -> int: ...
def log(level: Literal["debug", "info", "warn", "error"], text: str) -> None:
    """`print` goes to the log too, as `info`."""

class Unsupported(Exception):
    """Raise it to step aside from a conversation that you do not handle."""

class InvalidSettings(Exception):
    """Raise it with the key and the fix."""

class HostError(Exception):
    """What `llm`, `fetch`, `providers` and `state.save` raise."""

    kind: Literal["denied", "limit-reached", "too-large", "other"]
