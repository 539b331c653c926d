from recap import Request, providers

manifest = {"label": "Adds a section to extractive", "version": "0.1.0"}


def summarize(request: Request) -> str:
    tools = dict.fromkeys(call.name for message in request.messages for call in message.tool_calls)
    section = "\n\n## Tools used lately\n" + ", ".join(tools) if tools else ""
    return providers.summarize("extractive", max_chars=request.max_chars - len(section)) + section
