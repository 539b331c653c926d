"""A component that Python's own toolchain builds from the WIT, with no help from recap.

pip install componentize-py==0.25.1
componentize-py -d wit -w plugin componentize app -o requests.wasm
"""

from wit_world import exports
from wit_world.exports.compaction_provider import ProviderInfo, Request
from wit_world.imports import context
from wit_world.imports.types import Role


class CompactionProvider(exports.CompactionProvider):
    def info(self) -> ProviderInfo:
        return ProviderInfo(label="Lists the requests", version="0.1.0")

    def summarize(self, request: Request) -> str:
        previous = context.previous()
        asked = ["- " + " ".join(it.text.split())[:200] for it in request.messages if it.role == Role.USER]
        return "\n".join([previous.text if previous else "## Requests", *asked])
