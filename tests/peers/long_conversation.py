"""An agent on an official client that never compacts. Only its base URL, from the environment, leads to recap.

Its argument is the dialect. For each line of its input it takes so many turns, and prints how many it has had.
"""

import sys

import anthropic
import openai

RULE = "Never touch the billing tables."
SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}}
PAGE = "the quick brown fox jumps over one lazy dog. " * 30


def chat(client, history):
    tools = [{"type": "function", "function": {"name": "lookup", "parameters": SCHEMA}}]
    with client.chat.completions.stream(model="m", messages=history, tools=tools) as stream:
        reply = stream.get_final_completion().choices[0].message
    history.append(reply.model_dump(exclude_none=True))
    return [{"role": "tool", "tool_call_id": call.id, "content": PAGE} for call in reply.tool_calls or []]


def responses(client, history):
    tools = [{"type": "function", "name": "lookup", "parameters": SCHEMA}]
    *_, last = client.responses.create(model="m", input=history, tools=tools, store=False, stream=True)
    assert last.type == "response.completed", last
    history.extend(last.response.output)
    calls = [item for item in last.response.output if item.type == "function_call"]
    return [{"type": "function_call_output", "call_id": call.call_id, "output": PAGE} for call in calls]


def messages(client, history):
    # The mark for the cache moves to the last message, which has to be blocks for that.
    *earlier, last = history
    blocks = [{"type": "text", "text": last["content"]}] if isinstance(last["content"], str) else last["content"]
    marked = {"role": "user", "content": [{**block, "cache_control": {"type": "ephemeral"}} for block in blocks]}
    tools = [{"name": "lookup", "input_schema": SCHEMA}]
    with client.messages.stream(model="m", max_tokens=1000, messages=[*earlier, marked], tools=tools) as stream:
        reply = stream.get_final_message()
    history.append({"role": "assistant", "content": [block.model_dump(exclude_none=True) for block in reply.content]})
    calls = [block for block in reply.content if block.type == "tool_use"]
    return [
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": it.id, "content": PAGE}]} for it in calls
    ]


def main():
    step = {"chat/completions": chat, "responses": responses, "messages": messages}[sys.argv[1]]
    # A retry would hide a turn that failed.
    client = (anthropic.Anthropic if step is messages else openai.OpenAI)(max_retries=0)
    history, turns = [], 0
    for line in sys.stdin:
        for _ in range(int(line)):
            turns += 1
            history.append({"role": "user", "content": RULE if turns == 1 else f"What does page {turns} say?"})
            while results := step(client, history):
                history.extend(results)
        print(f"{turns} turns", flush=True)


main()
