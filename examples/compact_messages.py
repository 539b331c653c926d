"""Compacts an OpenAI or Anthropic message array through `recap serve`, with the standard library alone.

python3 compact_messages.py < messages.json
"""

import json
import os
import sys
import urllib.request
from pathlib import Path
from typing import Any

Messages = list[dict[str, Any]]


def compact(messages: Messages, keep_recent_tokens: int = 2000) -> Messages:
    """Call this when the conversation nears the window, and carry on with the result."""
    token = os.environ.get("RECAP_TOKEN") or (Path.home() / ".recap/token").read_text().strip()
    request = urllib.request.Request(
        os.environ.get("RECAP_URL", "http://127.0.0.1:7327") + "/v1/compact",
        data=json.dumps({"messages": messages, "keepRecentTokens": keep_recent_tokens}).encode(),
        headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        compacted: Messages = json.load(response)["messages"]
    return compacted


if __name__ == "__main__":
    json.dump(compact(json.load(sys.stdin)), sys.stdout)
