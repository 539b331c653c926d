"""Runs a project without its build: its generated bindings get bodies, and its classes look like a script."""

import dataclasses
import enum
import importlib
import json
import sys
import typing
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import recap
import recap_loop
from recap_host import HostError, call, source

# The interpreter has bindings of its own under the same names.
for name in [name for name in sys.modules if name.startswith(("wit_world", "componentize_py_types"))]:
    del sys.modules[name]
results = importlib.import_module("componentize_py_types")


def as_script() -> SimpleNamespace:
    implement("host", log=lambda level, text: recap.log(level.name.lower(), text))
    implement("host", estimate_tokens=recap.estimate_tokens)
    implement("context", **vars(recap.context))
    implement("state", load=lambda: call("load-state"), save=save)
    implement("llm", max_prompt_tokens=lambda: run({"max-prompt-tokens": None}), complete=lambda it: run(host_call(it)))
    implement(
        "batch", complete_all=lambda prompts: [outcome(it) for it in call("run-all", list(map(host_call, prompts)))]
    )
    app = importlib.import_module("app")
    provider = app.CompactionProvider()
    manifest = json.loads(app.Manifest().manifest()) if hasattr(app, "Manifest") else {}
    return SimpleNamespace(manifest=manifest | vars(provider.info()), summarize=lambda it: summarize(provider, it))


def summarize(provider: Any, request: SimpleNamespace) -> Any:
    contract = importlib.import_module("wit_world.exports.compaction_provider")
    policy = getattr(contract, f"IdentifierPolicy_{request.identifier_policy.title()}")
    request.identifier_policy = policy(*filter(None, [request.identifier_instructions]))
    request.settings = json.dumps(request.settings)
    try:
        return recap_loop.synchronous(provider.summarize)(lift(request, contract.Request))
    except results.Err as error:
        if isinstance(error.value, contract.ProviderError_Unsupported):
            raise recap.Unsupported(error.value.value) from None
        if isinstance(error.value, contract.ProviderError_InvalidSettings):
            raise recap.InvalidSettings(error.value.value) from None
        raise


def implement(interface: str, **functions: Callable[..., Any]) -> None:
    if source(f"wit_world/imports/{interface}.py") is None:
        return
    module = importlib.import_module(f"wit_world.imports.{interface}")
    for name, function in functions.items():
        setattr(module, name, returning(typing.get_type_hints(getattr(module, name))["return"], function))


def returning(annotation: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values, **named: lift(function(*values, *named.values()), annotation)


def lift(value: Any, annotation: Any) -> Any:
    """Converts a plain value to the generated type that `annotation` names."""
    inner = typing.get_args(annotation)
    if isinstance(value, list):
        return [lift(item, inner[0]) for item in value]
    if value is not None and type(None) in inner:
        return lift(value, inner[0])
    if isinstance(annotation, enum.EnumType):
        return annotation[value.upper().replace("-", "_")]
    if isinstance(value, SimpleNamespace):
        return annotation(**{it.name: lift(getattr(value, it.name), it.type) for it in dataclasses.fields(annotation)})
    return value


def host_call(prompt: Any) -> object:
    return {"complete": {"system": prompt.system, "user": prompt.user, "maxTokens": prompt.max_tokens}}


def outcome(answer: SimpleNamespace) -> Any:
    if not hasattr(answer, "kind"):
        return results.Ok(answer.value)
    case = getattr(sys.modules["wit_world.imports.llm"], f"LlmError_{answer.kind.title().replace('-', '')}")
    return results.Err(case(answer.message))


def run(host_call: object) -> Any:
    result = outcome(call("run-all", [host_call])[0])
    if isinstance(result, Exception):
        raise result
    return result.value


def save(text: str) -> None:
    try:
        call("save-state", text)
    except HostError as refusal:
        raise results.Err(str(refusal)) from None
