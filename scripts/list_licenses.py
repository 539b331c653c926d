"""Prints the licences of all that is compiled into recap, which must go with any copy of the program."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent
WORKSPACES = [".", "plugins", "host/sandbox/interpreters"]
NOTICES = ("LICENSE", "LICENCE", "COPYING", "NOTICE", "UNLICENSE")


def cargo(workspace: str, *arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=ROOT / workspace, encoding="utf-8")


def notices(package: dict[str, str]) -> list[str]:
    files = sorted(Path(package["manifest_path"]).parent.iterdir())
    texts = [file for file in files if file.is_file() and file.name.upper().startswith(NOTICES)]
    stated = f"Under the licence {package['license']}. Its text is at {package['repository']}"
    return [file.read_text("utf-8", errors="replace").strip() for file in texts] or [stated]


def main() -> None:
    users: dict[str, set[str]] = defaultdict(set)
    for file in sorted(ROOT.glob("host/**/*.LICENSE")):
        users[file.read_text("utf-8").strip()].add(file.stem)
    for workspace in WORKSPACES:
        tree = cargo(workspace, "tree", "--workspace", "--edges", "normal,no-proc-macro", "--prefix", "none")
        linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
        for package in json.loads(cargo(workspace, "metadata", "--format-version", "1"))["packages"]:
            name = f"{package['name']} v{package['version']}"
            if package["source"] and name in linked:
                for text in notices(package):
                    users[text].add(name)
    for text, names in users.items():
        sys.stdout.buffer.write(f"{'=' * 80}\n{', '.join(sorted(names))}\n\n{text}\n\n".encode())


if __name__ == "__main__":
    main()
