"""An agent on an official client that never compacts. Only its base URL, from the environment, leads to recap.

For each line of its input it takes so many turns, and prints how many it has had.
"""

import argparse
import atexit
import sys
import time

import anthropic
import openai
from google import genai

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


def gemini(chat, history):
    # Its chat keeps the history, with each chunk of a streamed reply as an item of its own.
    last = history[-1]
    parts = [part for chunk in chat.send_message_stream(last.get("parts") or last["content"]) for part in chunk.parts]
    calls = [part.function_call for part in parts if part.function_call]
    results = [genai.types.Part.from_function_response(name=call.name, response={"output": PAGE}) for call in calls]
    return [{"parts": results}] if results else []


def client_for(step, retries):
    if step is gemini:
        tool = {"function_declarations": [{"name": "lookup", "parameters_json_schema": SCHEMA}]}
        client = genai.Client()
        # The client closes its connections once nothing refers to it.
        atexit.register(client.close)
        return client.chats.create(model="m", config={"tools": [tool]})
    return (anthropic.Anthropic if step is messages else openai.OpenAI)(**retries)


def main():
    parser = argparse.ArgumentParser()
    steps = {"chat/completions": chat, "responses": responses, "messages": messages, "gemini": gemini}
    parser.add_argument("dialect", choices=steps)
    parser.add_argument("--default-retries", action="store_true", help="otherwise a retry cannot hide a failure")
    parser.add_argument("--seconds", type=float, default=0, help="the least time between the starts of two turns")
    args = parser.parse_args()
    step = steps[args.dialect]
    client = client_for(step, {} if args.default_retries else {"max_retries": 0})
    history, turns = [], 0
    for line in sys.stdin:
        for _ in range(int(line)):
            turns, started = turns + 1, time.monotonic()
            history.append({"role": "user", "content": RULE if turns == 1 else f"What does page {turns} say?"})
            while results := step(client, history):
                history.extend(results)
            time.sleep(max(0, started + args.seconds - time.monotonic()))
        print(f"{turns} turns", flush=True)


main()
