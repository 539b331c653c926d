"""A fake host, which takes the place of `recap` in unit tests. A test sets each function's `return_value`."""

import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

recap = sys.modules["recap"] = MagicMock(estimate_tokens=lambda text: len(text) // 4)
recap.context.configure_mock(**{"previous.return_value": None, "message_details.return_value": []})
recap.state.load.return_value = None
for name in ("Unsupported", "InvalidSettings", "HostError"):
    setattr(recap, name, type(name, (Exception,), {}))
sys.path[:0] = ["src", "generated/packages"]


def message(role, text, **fields):
    usual = {"thinking": "", "tool_calls": [], "tool_result": None, "images": []}
    return SimpleNamespace(role=role, text=text, **usual | fields)


def request(messages, **fields):
    usual = {"previous_summary": None, "instructions": "", "focus": None, "max_chars": 8000, "settings": {}}
    return SimpleNamespace(messages=messages, **usual | fields)
