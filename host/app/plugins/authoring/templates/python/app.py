"""What recap calls. `wit_world` is generated from the WIT by the build."""

from wit_world import exports
from wit_world.exports.compaction_provider import ProviderInfo, Request
from wit_world.imports import context
from wit_world.imports.types import Role

from summary import list_requests


class CompactionProvider(exports.CompactionProvider):
    def info(self) -> ProviderInfo:
        return ProviderInfo(label="Keeps the user's requests", version="0.1.0")

    def summarize(self, request: Request) -> str:
        asked = [message.text for message in request.messages if message.role == Role.USER]
        previous = context.previous()
        return list_requests(previous.text if previous else "", asked, request.max_chars)
