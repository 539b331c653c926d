"""Has the model rewrite a running briefing. It shows `llm`, `context`, a data file and a package from PyPI."""

from pathlib import Path

from more_itertools import constrained_batches
from recap import Prompt, Request, Unsupported, context, estimate_tokens, llm

manifest = {"label": "A briefing that the model keeps up to date", "version": "0.1.0", "allow": {"llm": True}}

TASK = Path(__file__).with_name("task.md").read_text()
MESSAGE_CHARS = 600


def summarize(request: Request) -> str:
    lines = [
        f"{details.origin}: {' '.join(message.text[:MESSAGE_CHARS].split())}"
        for message, details in zip(request.messages, context.message_details(), strict=True)
        if details.origin in ("person", "agent") and message.text
    ]
    if not lines:
        raise Unsupported("nobody said anything")
    system = f"{TASK}\n{request.instructions}\n\nUse at most {request.max_chars} characters."
    previous = context.previous()
    briefing = previous.text if previous else ""
    # The other half is for the briefing so far and the instructions.
    batch_tokens = llm.max_prompt_tokens() // 2
    for batch in constrained_batches(lines, batch_tokens, get_len=estimate_tokens, strict=False):
        messages = "\n".join(batch)
        user = f"<briefing>\n{briefing}\n</briefing>\n<messages>\n{messages}\n</messages>"
        briefing = llm.complete(Prompt(user, system=system, max_tokens=request.max_chars // 2))
    return f"# Briefing\n{briefing}"
