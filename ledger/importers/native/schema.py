"""Our own format: one JSON object for each event that a producer observed."""

from collections.abc import Callable, Mapping
from datetime import UTC
from difflib import get_close_matches
from functools import cache
from hashlib import sha256
from typing import Any, NamedTuple, cast

import orjson
from pydantic import ValidationError
from pydantic_core import SchemaValidator
from pydantic_core.core_schema import typed_dict_field, typed_dict_schema

from ledger import events
from ledger.errors import BadInput
from ledger.events import Event
from ledger.events.fields import ActorKind, cited_commits, describe
from ledger.util.forks import no_fork
from ledger.util.times import as_utc, parse_time

_OBJECTS = (dict, Mapping)
_IDENTITY = ("type", "call_id", "occurred_at", "actor")
# Agents write "" for an id that they do not have.
_OPTIONAL_IDS = {"id", "on_behalf_of", "session_id", "trace_id", "span_id", "git_commit"}
_OPTIONAL = ("subjects", "actor_kind", "git_dirty", "caused_by", "producer", "producer_version")
_OF_A_REQUEST = "native_id parent_call_id workdir entry artifact_digest statement_digest references"
# Set here, or by a server's stamp.
_ADDED = ("capture", "evidence_commits", "via", "oidc_issuer", "oidc_subject")
_set = object.__setattr__


class _Form(NamedTuple):
    kind: type[Event]
    defaults: dict[str, str]
    required: tuple[str, ...]
    allowed: frozenset[str]


def _form(kind: type[Event], actor_kind: ActorKind, required: str, optional: str) -> _Form:
    needed = (*_IDENTITY, *required.split())
    allowed = frozenset((*needed, *_OPTIONAL_IDS, *_OPTIONAL, *optional.split()))
    defaults = {"actor_kind": actor_kind, "producer": "append", "capture": "observed"}
    return _Form(kind, defaults, needed, allowed)


_FORMS = {
    form.kind.type: form
    for form in (
        _form(events.CallRequested, "agent", "tool args", _OF_A_REQUEST),
        _form(
            events.CallDecided,
            "agent",
            "tool args action",
            f"{_OF_A_REQUEST} rule policy_digest effect risk_level resources visibility "
            "evidence_refs",
        ),
        _form(events.ApprovalGranted, "human", "", "args expires_at reason"),
        _form(events.ApprovalRejected, "human", "", "reason"),
        _form(events.ApprovalRevoked, "human", "", "reason"),
        _form(events.CallStarted, "agent", "", "args"),
        _form(events.CallFinished, "agent", "outcome", "result exit_code"),
        _form(events.CommitCreated, "agent", "commit", ""),
    )
}


def observed_forms() -> list[tuple[type[Event], tuple[str, ...], frozenset[str]]]:
    """Each type that can be appended, with the fields that it needs and those that it takes."""
    return [(form.kind, form.required, form.allowed) for form in _FORMS.values()]


def is_observed(value: object) -> bool:
    return isinstance(value, dict) and "call_id" in value and str(value.get("type")) in _FORMS


def observed_event(given: object, stamp: Mapping[str, str] = {}) -> tuple[Event, bool]:
    """The event, and whether one of its times had no offset and was taken as UTC."""
    if not isinstance(given, _OBJECTS):
        raise BadInput("an event is one JSON object, on a line of its own")
    form = _form_of(given)
    fields: dict[str, Any] = {**form.defaults, **given}
    for name, value in given.items():
        if value is None or (name in _OPTIONAL_IDS and isinstance(value, str) and not value):
            del fields[name]
            if name in form.defaults:
                fields[name] = form.defaults[name]
    fields |= stamp
    for name in form.required:
        if name not in fields:
            raise BadInput(f"{name}: is missing")
    assumed_utc = _read_times(fields)
    if "id" not in fields:
        fields["id"] = _derived_id(fields)
    if isinstance(fields.get("visibility"), str):
        fields["visibility"] = [fields["visibility"]]
    if "evidence_refs" in fields and (commits := cited_commits(fields["evidence_refs"])):
        fields["evidence_commits"] = commits
    del fields["type"]
    try:
        return _validated(form.kind, fields), assumed_utc
    except ValidationError as error:
        raise BadInput(describe(error)) from None


def _validated(kind: type[Event], fields: dict[str, Any]) -> Event:
    """As `model_validate`, which takes longer over the fields left out than over those given."""
    validate, defaults = _short_validator(kind)
    with no_fork:
        given = validate(fields)
    event = object.__new__(kind)
    _set(event, "__dict__", defaults | given)
    _set(event, "__pydantic_fields_set__", set(given))
    _set(event, "__pydantic_extra__", None)
    _set(event, "__pydantic_private__", None)
    return event


@cache
def _short_validator(
    kind: type[Event],
) -> tuple[Callable[[object], dict[str, Any]], dict[str, Any]]:
    """The type's own checks of just the fields that can be appended, and every default."""
    names = _FORMS[kind.type].allowed.union(_ADDED)
    with no_fork:
        kind.model_rebuild()
        fields = cast(Any, kind.__pydantic_core_schema__)["schema"]["fields"]
        checks = {
            name: typed_dict_field(_without_default(field["schema"]), required=False)
            for name, field in fields.items()
            if name in names
        }
        validator = SchemaValidator(typed_dict_schema(checks, extra_behavior="forbid"))
    return validator.validate_python, {name: one.default for name, one in kind.model_fields.items()}


def _without_default(schema: Any) -> Any:
    return schema["schema"] if schema["type"] == "default" else schema


def _form_of(given: Mapping[str, Any]) -> _Form:
    name = given.get("type")
    form = _FORMS.get(name) if isinstance(name, str) else None
    if form is None:
        found = "is missing" if name is None else f"{name!r:.60} cannot be appended"
        raise BadInput(f"type: {found}; it is one of {', '.join(_FORMS)}")
    # A misspelt field would otherwise be lost without a word.
    if not form.allowed.issuperset(given):
        unknown = next(f"{key!s:.80}" for key in given if key not in form.allowed)
        near = get_close_matches(unknown.lower(), sorted(form.allowed), n=1)
        hint = f"; did you mean {near[0]}?" if near else ""
        raise BadInput(f"{unknown}: is not a field of {name}{hint}")
    return form


def _read_times(fields: dict[str, Any]) -> bool:
    assumed_utc = False
    for name in ("occurred_at", "expires_at"):
        if name in fields:
            try:
                moment = parse_time(fields[name])
                # From the text, so that a refusal quotes what the producer wrote.
                fields[name] = moment if moment.tzinfo is UTC else as_utc(fields[name])
            except BadInput as error:
                raise BadInput(f"{name}: {error}") from None
            assumed_utc |= moment.tzinfo is None
    return assumed_utc


def _derived_id(fields: dict[str, Any]) -> str:
    moment = fields["occurred_at"]
    # `format_time`, in a fifth of the time.
    when = orjson.dumps(moment, option=orjson.OPT_UTC_Z)[1:-1].decode()
    when = when if moment.microsecond else f"{when[:19]}.000000Z"
    identity = f"{fields['type']}\0{fields['call_id']}\0{when}\0{fields['actor']}"
    # The time comes first, so that events which arrive together share a page of the index.
    return f"{when[:19]}/{sha256(identity.encode(errors='replace')).hexdigest()[:32]}"
