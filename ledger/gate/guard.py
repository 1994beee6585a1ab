"""The decorator that runs a function only through the gate."""

import asyncio
import inspect
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

from ledger import values
from ledger.errors import ApprovalRequired, BadInput, LedgerError, Refused
from ledger.gate.approvals import POLL_SECONDS, Approvals
from ledger.gate.calls import Calls

_F = TypeVar("_F", bound=Callable[..., Any])
Context = Callable[[dict[str, Any]], Mapping[str, Any]]


@dataclass(frozen=True)
class Guard:
    calls: Calls
    approvals: Approvals
    fields: Mapping[str, Any]
    wait: float
    ignore: Iterable[str]
    context: Context | None

    def __call__(self, function: _F) -> _F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise BadInput("a generator cannot be guarded: it runs after its call has returned")
        signature = inspect.signature(function)
        ignored = {self.ignore} if isinstance(self.ignore, str) else set(self.ignore)
        if unknown := ignored - signature.parameters.keys():
            raise BadInput(f"ignore: the function has no parameter {min(unknown)!r}")
        ignored |= {"self", "cls"} & set(list(signature.parameters)[:1])
        tool = {"tool": getattr(function, "__name__", None)}

        def prepare(args: Any, kwargs: Any) -> tuple[inspect.BoundArguments, _Try]:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            named = _private_arguments(bound, ignored)
            given = self.context(dict(bound.arguments)) if self.context else {}
            return bound, _Try(self, {**tool, **self.fields, **given, "args": named})

        @wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            bound, one = prepare(args, kwargs)
            while not one.started():
                time.sleep(POLL_SECONDS)
            try:
                result = function(*bound.args, **bound.kwargs)
            except BaseException as error:
                one.failed(error)
                raise
            one.returned(result)
            return result

        @wraps(function)
        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            bound, one = prepare(args, kwargs)
            while not await asyncio.to_thread(one.started):
                await asyncio.sleep(POLL_SECONDS)
            try:
                result = await function(*bound.args, **bound.kwargs)
            except BaseException as error:
                await asyncio.shield(asyncio.to_thread(one.failed, error))
                raise
            await asyncio.shield(asyncio.to_thread(one.returned, result))
            return result

        return cast(_F, guarded_async if inspect.iscoroutinefunction(function) else guarded)


class _Try:
    """One use of a guarded function."""

    def __init__(self, guard: Guard, request: dict[str, Any]) -> None:
        self._guard = guard
        self._request = request
        self._deadline = time.monotonic() + guard.wait
        self._waiting: ApprovalRequired | None = None
        self._call_id = ""

    def started(self) -> bool:
        """False while there is time to wait for approval."""
        calls, waiting = self._guard.calls, self._waiting
        status = self._guard.approvals.get(waiting.approval_id).status if waiting else None
        try:
            if waiting is None or status == "used":
                # If used, an identical call shared the request and spent it. This one asks anew.
                self._call_id = calls.attempt(self._request).call_id
                return True
            if status != "pending":
                self._call_id = calls.start(waiting.approval_id, self._request).call_id
                return True
        except ApprovalRequired as required:
            self._waiting = waiting = required
        except Refused as refusal:
            if refusal.reason != "already_started" or self._request.get("idempotency_key"):
                raise
            self._waiting = None
            return False
        if waiting and time.monotonic() >= self._deadline:
            raise waiting
        return False

    def returned(self, result: object) -> None:
        if inspect.isawaitable(result) or inspect.isgenerator(result):
            self._finish("unknown", "it returned work that had yet to run")
        else:
            self._finish("ok", result)

    def failed(self, error: BaseException) -> None:
        outcome = "error" if isinstance(error, Exception) else "interrupted"
        self._finish(outcome, _text(f"{type(error).__name__}: {error}"))

    def _finish(self, outcome: str, result: object) -> None:
        try:
            try:
                self._guard.calls.finish(self._call_id, outcome=outcome, result=result)
            except BadInput:
                shown = {"result": _text(f"{result!r:.10000}"), "output_kind": "repr"}
                self._guard.calls.finish(self._call_id, shown, outcome=outcome)
        except LedgerError as error:
            # The effect has happened. Raising now would invite the caller to run it again.
            warnings.warn(f"{self._call_id} ran, but has no receipt: {error}", stacklevel=4)


def _private_arguments(bound: inspect.BoundArguments, ignored: set[str]) -> dict[str, Any]:
    """The arguments by name. The function gets copies, so that what was approved is what runs."""
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        if name in ignored:
            continue
        values.exact(value, f"args.{name}")
        bound.arguments[name] = value = deepcopy(value)
        is_rest = bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        for key, member in value.items() if is_rest else [(name, value)]:
            if key in named:
                raise BadInput(f"args.{key}: is given twice")
            named[key] = member
    return named


def _text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
