"""Performs recap's task with the script's functions, and reports how that ended."""

import json
import random
import sys
from types import ModuleType
from typing import Any

import recap_loop
from recap_host import call, source, wait

HOOKS = {"before": "before_compaction", "after": "after_compaction"}


def perform() -> None:
    task = call("task")
    # The generator was seeded when the interpreter was built, so every call would get the same numbers.
    random.seed()
    recap_loop.install(wait)
    try:
        ending: object = {"returned": attempt(task, load(task))}
    except BaseException as error:
        from recap_errors import explain

        ending = {"failed": explain(error, task.entry)}
    sys.stdout.flush()
    sys.stderr.flush()
    call("end", ending)


def load(task: Any) -> Any:
    script = sys.modules["__script__"] = ModuleType("__script__")
    exec(compile(source(task.entry), task.entry, "exec"), vars(script))
    return script


def attempt(task: Any, script: Any) -> str | None:
    if task.name == "describe":
        is_provider, has_hooks = hasattr(script, "summarize"), any(hasattr(script, it) for it in HOOKS.values())
        is_planner = callable(getattr(script, "plan", None))
        if not is_provider and not is_planner and not has_hooks:
            raise NameError("it must have: def summarize(request), or def plan(request) for a planner")
        manifest = json.dumps(script.manifest) if hasattr(script, "manifest") else None
        kinds = {"isProvider": is_provider, "isPlanner": is_planner, "hasHooks": has_hooks}
        return json.dumps(kinds | {"manifest": manifest})
    task.argument.settings = json.loads(task.argument.settings)
    if task.name == "plan":
        decision = recap_loop.synchronous(script.plan)(task.argument)
        return None if decision is None else json.dumps(decision)
    if task.name in HOOKS:
        if hook := getattr(script, HOOKS[task.name], None):
            recap_loop.synchronous(hook)(task.argument)
        return None
    summary = recap_loop.synchronous(script.summarize)(task.argument)
    if summary is None or isinstance(summary, str):
        return summary
    raise TypeError(f"summarize must return text, not {summary!r:.80}")
