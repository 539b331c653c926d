"""Keeps the user's first request and as many of the newest as fit."""

HEADING = "## What the user asked for"


def list_requests(previous: str, asked: list[str], max_chars: int) -> str:
    # The new summary replaces the previous one, so that is carried over, whoever wrote it.
    earlier = [line for line in previous.splitlines() if line and line != HEADING]
    bullets = ["- " + " ".join(text.split()) for text in asked]
    lines = [line[: max_chars // 3] for line in [HEADING, *earlier, *bullets]]

    used = length("\n".join(lines))
    while used > max_chars and len(lines) > 2:
        used -= length(lines.pop(2)) + 1
    return "\n".join(lines)


def length(text: str) -> int:
    """In UTF-16 units, as `max_chars` counts."""
    return len(text.encode("utf-16-le")) // 2
