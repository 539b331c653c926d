"""Keeps the user's first request and as many of the newest as fit."""

HEADING = "## What the user asked for"


def list_requests(previous: str, asked: list[str], max_chars: int) -> str:
    # The new summary replaces the previous one, so its list is carried over.
    listed = previous.partition(HEADING)[2].partition("\n\n")[0]
    earlier = listed.split("\n- ")[1:]
    bullets = ["\n- " + " ".join(text.split())[: max_chars // 6] for text in earlier + asked]

    used = len(HEADING) + sum(map(len, bullets))
    while used > max_chars and len(bullets) > 1:
        used -= len(bullets.pop(1))
    return HEADING + "".join(bullets)
