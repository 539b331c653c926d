"""Eight streamed turns that are twice the window of the tiny model. It prints what recap did with each."""

import sys

import anthropic
import openai

REPORT = "We walked along the river, crossed the old stone bridge, had soup at the inn and slept in a barn. "


def ask(history):
    if sys.argv[1] == "openai":
        stream = openai.OpenAI(max_retries=0).chat.completions.create(
            model="m", messages=history, max_tokens=8, stream=True
        )
        return stream, "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)
    stream = anthropic.Anthropic(max_retries=0).messages.create(model="m", messages=history, max_tokens=8, stream=True)
    return stream, "".join(event.delta.text for event in stream if event.type == "content_block_delta")


history = []
for day in range(1, 9):
    history.append({"role": "user", "content": f"Day {day}. {REPORT * 8}Where did we sleep?"})
    stream, reply = ask(history)
    assert reply
    history.append({"role": "assistant", "content": reply})
    headers = stream.response.headers
    retries = headers.get("x-recap-retries")
    print(headers.get("x-recap-action", "passed"), f"after {retries} refusal" if retries else "")
