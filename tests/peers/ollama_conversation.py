"""Three windows' worth of turns with the tiny model, through recap. Its argument is `native` or `compatible`.

For each turn it prints what Ollama counted in the prompt, and what recap did.
"""

import os
import sys

import ollama
import openai

REPORT = "We walked 12 miles along the river, crossed the old stone bridge, had soup at the inn and slept in a barn. "
MODEL, URL = os.environ["MODEL"], os.environ["URL"]
responses = []


def ask(history):
    if sys.argv[1] == "native":
        client = ollama.Client(URL, event_hooks={"response": [responses.append]})
        reply = client.chat(MODEL, history, options={"num_predict": 4})
        return reply.prompt_eval_count, responses[-1].headers
    completions = openai.OpenAI(base_url=f"{URL}/v1", max_retries=0).chat.completions
    raw = completions.with_raw_response.create(model=MODEL, messages=history, max_tokens=4)
    return raw.parse().usage.prompt_tokens, raw.headers


history = []
for day in range(1, int(sys.argv[2]) + 1):
    history.append({"role": "user", "content": f"Day {day:02}. {REPORT * 4}Where did we sleep?"})
    tokens, headers = ask(history)
    # Equal replies make the count grow by the same amount with each turn that Ollama keeps.
    history.append({"role": "assistant", "content": "In a barn."})
    print(tokens, headers.get("x-recap-action", "passed"), flush=True)
