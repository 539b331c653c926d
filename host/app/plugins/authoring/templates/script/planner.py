"""Compacts a long conversation after a pause, when its prompt cache has expired anyway."""

from recap import Decision, PlanRequest

manifest = {"label": "Compacts after a pause", "version": "0.1.0"}


def plan(request: PlanRequest) -> Decision | None:
    if request.is_cache_warm or request.tokens < 60_000:
        return None
    # To drop only some tool results, return their indexes instead, as in {"stubs": [12, 14]}.
    return {"cut": len(request.messages) - 20}
