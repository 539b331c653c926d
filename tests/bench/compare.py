#!/usr/bin/env python3
"""Measures two builds of recap in turns, so that both meet the same noise.

    RECAP_CORPUS=... tests/bench/compare.py OLD NEW

Build each with `cargo build --profile dist`. It needs Linux and 1 GB of temporary space.
"""

import http.client
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

BUILDS = [str(Path(build).resolve()) for build in sys.argv[1:3]]
RUN = Path(os.environ["RECAP_CORPUS"]) / "transcripts/before-compaction.jsonl"
MESSAGES = [entry["message"] for entry in map(json.loads, RUN.read_text().splitlines()) if "message" in entry]
BODY_BYTES = 800_000


class Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 2\r\n\r\n{}")

    def log_message(self, *_):
        pass


def compare(work, rounds, measure):
    """`measure` gets the number of a build, and returns seconds and perhaps MiB. The first round only warms up."""
    results = [[measure(build) for build in (0, 1)] for _ in range(rounds + 1)][1:]
    medians = [[statistics.median(it) for it in zip(*runs, strict=True)] for runs in zip(*results, strict=True)]
    cells = [f"{seconds * 1000:.1f} ms" + "".join(f", {it:.0f} MiB" for it in peak) for seconds, *peak in medians]
    print(f"| {work} | {cells[0]} | {cells[1]} | {medians[1][0] / medians[0][0]:.2f}× |", flush=True)


def compacting(home, source):
    copy = home / "copy.jsonl"

    def measure(build):
        shutil.copyfile(source, copy)
        # Otherwise the flush of recap's one line would pay for the whole copy.
        os.sync()
        command = [sys.executable, Path(__file__).with_name("measure.py"), BUILDS[build], "compact", copy]
        printed = subprocess.run(command, env={"HOME": home}, capture_output=True, check=True).stdout
        return [float(figure) for figure in printed.split()]

    return measure


def repeated(home, megabytes):
    path, parent, count = home / "large.jsonl", None, 0
    with path.open("w") as file:
        file.write('{"type":"session","version":3,"id":"large"}\n')
        while file.tell() < megabytes * 1_000_000:
            for message in MESSAGES:
                entry = {"type": "message", "id": f"{count:08x}", "parentId": parent, "message": message}
                file.write(
                    json.dumps(entry, ensure_ascii=False).replace("toolu_", f"t{count // len(MESSAGES)}_") + "\n"
                )
                parent, count = entry["id"], count + 1
    return path


def start(stack, home, build, upstream):
    (home / "serve.json").write_text(
        json.dumps({"recap": {"proxies": {name: {"url": upstream, "window": size} for name, size in WINDOWS.items()}}})
    )
    command = [build, "serve", "--listen", "127.0.0.1:0", "--config", home / "serve.json"]
    server = stack.enter_context(
        subprocess.Popen(command, env={"HOME": home, "RECAP_TOKEN": "bench"}, stderr=subprocess.PIPE, text=True)
    )
    stack.callback(server.kill)
    address = next(found[1] for line in server.stderr if (found := re.search(r"listening on http://([\d.:]+)", line)))
    threading.Thread(target=server.stderr.read, daemon=True).start()
    return http.client.HTTPConnection(address)


def posting(connections, path, messages):
    sizes = [len(json.dumps(message, ensure_ascii=False)) for message in messages]
    count = next(count for count in range(len(sizes)) if sum(sizes[:count]) >= BODY_BYTES or count + 1 == len(sizes))
    body = json.dumps({"model": "m", "messages": messages[:count]}, ensure_ascii=False).encode()

    def measure(build):
        started = time.perf_counter()
        connections[build].request("POST", path, body, {"authorization": "Bearer bench"})
        answer = connections[build].getresponse()
        text = answer.read()
        assert answer.status == 200, text
        return [time.perf_counter() - started]

    return measure


def as_chat(message):
    role = "assistant" if message["role"] == "assistant" else "user"
    return {"role": role, "content": json.dumps(message.get("content", ""), ensure_ascii=False)}


WINDOWS = {"wide": 1_000_000, "narrow": 128_000}

with ExitStack() as stack:
    home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    print("| Work | Old | New | Ratio |\n|---|---|---|---|")
    compare("`compact`, a real 2.4 MB run", 60, compacting(home, RUN))

    upstream = ThreadingHTTPServer(("127.0.0.1", 0), Upstream)
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    servers = [start(stack, home, build, f"http://127.0.0.1:{upstream.server_port}") for build in BUILDS]
    compare("`/v1/summarize` of 800 kB", 200, posting(servers, "/v1/summarize", MESSAGES))
    chat = [as_chat(message) for message in MESSAGES]
    compare("The proxy, 800 kB under the limit", 400, posting(servers, "/proxy/wide/v1/chat/completions", chat))
    compare("The proxy, 800 kB with a fold", 400, posting(servers, "/proxy/narrow/v1/chat/completions", chat))

    for megabytes in (10, 50, 100, 200, 240, 270, 400) if "--quick" not in sys.argv else ():
        compare(f"`compact`, {megabytes} MB", 3, compacting(home, repeated(home, megabytes)))
