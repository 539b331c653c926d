#!/usr/bin/env python3
"""Makes host/core/conversation/secrets/gitleaks.json from the config/gitleaks.toml of a gitleaks release.

Usage: scripts/update_secret_rules.py gitleaks.toml
"""

import json
import re
import sys
import tomllib
from pathlib import Path
from typing import Any

OUTPUT = Path(__file__).parent.parent / "host/core/conversation/secrets/gitleaks.json"
# Public ids are no secrets. recap has its own rules for the rest, which spoil less or read escaped JSON.
LEFT_OUT = re.compile(r"-(client|api|access)-id$|-pub(lic|-api)?-key$|^(generic-api-key|private-key|curl-.*)$")
# gitleaks reports the whole name before a key. Masking needs only the key.
WHOLE_NAME = r"[\w.-]{0,50}?"
# In source code a key ends at a quote or a space. In prose it may also end at a comma or a bracket.
END_IN_CODE = r"""(?:[\x60'"\s;]|\\[nr]|$)"""
END_ANYWHERE = r"(?:[^\w-]|$)"


def convert(rule: dict[str, Any]) -> dict[str, Any]:
    pattern = rule["regex"].replace(WHOLE_NAME, "").replace(END_IN_CODE, END_ANYWHERE)
    group = {"group": rule["secretGroup"]} if "secretGroup" in rule else {}
    return {"id": rule["id"], "keywords": rule["keywords"], "pattern": pattern, **group}


def main() -> None:
    rules = tomllib.loads(Path(sys.argv[1]).read_text())["rules"]
    kept = [convert(rule) for rule in rules if "path" not in rule and not LEFT_OUT.search(rule["id"])]
    OUTPUT.write_text("[\n" + ",\n".join(json.dumps(rule) for rule in kept) + "\n]\n")
    print(f"Wrote {len(kept)} of {len(rules)} rules.")


if __name__ == "__main__":
    main()
