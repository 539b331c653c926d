#!/usr/bin/env python3
"""Makes the tables in host/app/engine/llm/catalog from the npm package @earendil-works/pi-ai.

Usage: npm install --prefix DIR @earendil-works/pi-ai
       scripts/update_catalog.py DIR/node_modules/@earendil-works/pi-ai
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

OUTPUT = Path(__file__).parent.parent / "host/app/engine/llm/catalog"
SPOKEN = {"openai-completions", "openai-responses", "anthropic-messages"}
# These have an endpoint that serves all their models in a dialect that recap speaks.
COMPATIBLE = {
    "google": "https://generativelanguage.googleapis.com/v1beta/openai",
    "mistral": "https://api.mistral.ai/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
OPENCLAW_IDS = {"moonshotai": "moonshot"}
MORE_KEYS = {"anthropic": ["ANTHROPIC_API_KEY"], "google": ["GOOGLE_API_KEY"], "huggingface": ["HUGGINGFACE_HUB_TOKEN"]}

Model = dict[str, Any]


def key_variables(package: Path) -> dict[str, list[str]]:
    table = (package / "dist/env-api-keys.js").read_text().split("const envMap = {")[1].split("};")[0]
    rows = re.findall(r'"?([a-z-]+)"?: (\[[^]]*]|"\w+")', table)
    return {service: re.findall(r"\w+", names) for service, names in rows}


def route(model: Model) -> tuple[str, str]:
    if model["provider"] in COMPATIBLE:
        return "openai-completions", COMPATIBLE[model["provider"]]
    return model["api"], model["baseUrl"]


def window(model: Model) -> int:
    # This figure of OpenAI's includes the output.
    includes_output = model["contextWindow"] == 400_000 and "gpt-5" in model["id"]
    return int(model["contextWindow"] - (model["maxTokens"] if includes_output else 0))


def main() -> None:
    package = Path(sys.argv[1])
    variables = key_variables(package)
    services, models = [], []
    for file in sorted((package / "dist/providers/data").glob("[a-z]*.json")):
        listed = [model for group in json.loads(file.read_text()).values() for model in group.values()]
        chats = [it for it in listed if it["type"] == "chat" and route(it)[0] in SPOKEN and "{" not in route(it)[1]]
        keys = variables.get(file.stem, []) + MORE_KEYS.get(file.stem, [])
        if not chats or not keys or not route(chats[0])[1]:
            continue
        service = OPENCLAW_IDS.get(file.stem, file.stem)
        usual = Counter(map(route, chats)).most_common(1)[0][0]
        is_old = service == "mistral" or any(it.get("compat", {}).get("maxTokensField") == "max_tokens" for it in chats)
        services.append([service, *usual, ",".join(keys), "max_tokens" if is_old else "max_completion_tokens"])
        for model in sorted(chats, key=lambda model: model["id"]):
            own_route = route(model) if route(model) != usual else ()
            models.append([service, model["id"], str(window(model)), str(model["maxTokens"]), *own_route])
    source = json.loads((package / "package.json").read_text())
    credit = (
        f"# From {source['name']} {source['version']} ({source['license']} licence), by scripts/update_catalog.py\n"
    )
    for name, rows in [("services.tsv", services), ("models.tsv", models)]:
        (OUTPUT / name).write_text(credit + "".join("\t".join(row) + "\n" for row in rows))
    print(f"Wrote {len(services)} services and {len(models)} models.")


if __name__ == "__main__":
    main()
