"""What componentize-py is given for a project: its `app`, with what a built component would otherwise lack."""

import importlib
import inspect
import time

import recap_loop

# Python imports a codec when it is first used, and a built component can import nothing.
CODECS = "ascii cp1252 idna latin_1 unicode_escape utf_16 utf_16_be utf_16_le utf_32 utf_32_be utf_32_le utf_8_sig"
EXPORTS = [("CompactionProvider", "summarize"), ("Hooks", "before_compaction"), ("Hooks", "after_compaction")]

for codec in CODECS.split():
    importlib.import_module(f"encodings.{codec}")
recap_loop.install(time.sleep)

app = importlib.import_module("app")
for interface, name in EXPORTS:
    function = getattr(getattr(app, interface, None), name, None)
    if inspect.iscoroutinefunction(function):
        setattr(getattr(app, interface), name, recap_loop.synchronous(function))
globals().update({name: value for name, value in vars(app).items() if not name.startswith("__")})
