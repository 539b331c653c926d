"""Keeps the user's first request and as many of the newest as fit."""

from recap import Request, context

manifest = {"label": "Keeps the user's requests", "version": "0.1.0"}

HEADING = "## What the user asked for"


def summarize(request: Request) -> str:
    # The new summary replaces the previous one, so that is carried over, whoever wrote it.
    previous = context.previous()
    earlier = [line for line in previous.text.splitlines() if line and line != HEADING] if previous else []
    asked = ["- " + " ".join(message.text.split()) for message in request.messages if message.role == "user"]
    lines = [line[: request.max_chars // 3] for line in [HEADING, *earlier, *asked]]

    used = length("\n".join(lines))
    while used > request.max_chars and len(lines) > 2:
        used -= length(lines.pop(2)) + 1
    return "\n".join(lines)


def length(text: str) -> int:
    """In UTF-16 units, as `max_chars` counts."""
    return len(text.encode("utf-16-le")) // 2
