"""A page for each sampled item, and one for each draw that lists them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from ledger.classifier.secrets import mask_secrets, masked
from ledger.util.escape import as_text
from queries.bundle.check_results import Finding
from queries.bundle.draws import Redraw
from queries.bundle.sampled_items import Evidence, Row, call_of, gather
from queries.bundle.wording import badge, cut, facts, prose, span, time
from queries.page.markup import Markup, joined, page, table, tag
from queries.sampling import Draw

# Each is a line of the manifest, which a verifier reads only up to 1 MiB.
PAGES_MAX = 5000
VALUE_CHARS_MAX = 20_000

_REQUESTS = ("call.requested", "call.decided")
_VERDICTS = ("approval.granted", "approval.rejected", "approval.revoked")
_STEPS = {
    "What was shown": (
        ("request.shown",),
        "No showing is recorded. Only the console records what it shows to an approver.",
    ),
    "Approval": (_VERDICTS, "No grant or rejection is recorded."),
    "Execution": (("call.started", "call.forwarded", "call.refused"), "No start is recorded."),
    "Receipt": (("call.finished",), "No result is recorded."),
}
# The fields of `call.decided` that are the gate's answer. The rest are what was asked.
_DECISION = (
    *("action", "rule", "reason", "effect", "risk_level", "activities", "activity_targets"),
    *("resources", "protected_resources", "quorum", "expires_at", "standing_id", "sampled"),
    *("capability_id", "steered_by", "steered_value", "policy_digest", "standing_scope", "binding"),
)
_UNSHOWN = ("call_id", "approval_id", "binding_key")
_SHOWING = (
    "The console recorded a digest of the request as it drew it, with its warnings, and not the "
    "page itself. The request is the one above. Only unchanged text of an edit is ever folded."
)


class Listed(NamedTuple):
    draw: Draw
    path: str
    held: int
    erased: int
    as_recorded: bool


def write_samples(
    db: DuckDBPyConnection, folder: Path, redraws: Sequence[Redraw], findings: Sequence[Finding]
) -> list[Listed]:
    listed, room = [], PAGES_MAX - len(redraws)
    # The latest first, since those should have their pages if not all can.
    for redraw in reversed(redraws[-PAGES_MAX:]):
        draw, shown = redraw.draw, redraw._replace(items=redraw.items[: max(room, 0)])
        items = gather(db, folder, shown, findings)
        room -= len(items)
        own = folder / "samples" / str(draw.seq)
        own.mkdir(parents=True, exist_ok=True)
        for one in items:
            (own / f"{one.item.rank}.html").write_text(_item_page(redraw, one), "utf-8")
        (own / "index.html").write_text(_draw_page(redraw, items), "utf-8")
        held, erased = sum(one.is_held for one in items), sum(one.is_erased for one in items)
        path = f"samples/{draw.seq}/index.html"
        listed.append(Listed(draw, path, held, erased, redraw.as_recorded))
    return listed[::-1]


def _draw_page(redraw: Redraw, items: Sequence[Evidence]) -> str:
    draw = redraw.draw
    terms = {
        "Population": tag("code", mask_secrets(draw.population)),
        "Period": span(draw.period_from, draw.period_to),
        "Frozen": f"At event {draw.cutoff_seq:,}, with {draw.population_size:,} rows",
        "Drawn": f"{draw.size:,} rows, by {draw.drawn_by} at {time(draw.drawn_at)}",
        "Seed": draw.seed,
        "Method": prose("The rows whose SHA-256 of `SEED:ID` is lowest"),
        "Population's digest": tag("code", draw.population_digest),
        "Sample's digest": tag("code", draw.sample_digest),
    }
    rows = [
        (tag("a", f"Item {one.item.rank}", href=f"{one.item.rank}.html"), *_summary(one))
        for one in items
    ]
    listing = [table(("Page", "Id", "Occurred", "What", "Note"), rows, "exceptions")]
    if more := len(redraw.items) - len(items):
        listing.append(tag("p", f"{more:,} more have no page: a bundle has at most {PAGES_MAX:,}."))
    title = f"Sample {draw.seq}"
    back = tag("p", tag("a", "The report", href="../../report.html"), ". All times are UTC.")
    return page(title, [tag("h1", title), back, *_doubt(redraw), facts(terms)], {"Items": listing})


def _doubt(redraw: Redraw) -> Iterator[Markup]:
    if not redraw.as_recorded:
        yield tag(
            "p",
            tag("b", "This is not the sample that was recorded. "),
            "Drawn again, it has another digest, so an item is missing or has been replaced. Its "
            "population may depend on content that is erased or withheld, or on a file.",
            class_="lead",
        )


def _summary(one: Evidence) -> tuple[object, ...]:
    if not one.is_held:
        return one.item.seq and f"Event {one.item.seq}", "", "", "Not in this bundle"
    first = one.events[0] if one.events else {}
    notes = [badge("inconclusive", "erased: untestable")] if one.is_erased else []
    notes += [tag("div", name) for name in dict.fromkeys(n for n, wrong, _ in one.tests if wrong)]
    tools = (event["data"].get("tool") for event in one.events)
    what = next(filter(None, tools), first.get("type"))
    return cut(one.item.item_id), time(first.get("occurred_at")), cut(what), joined(notes)


def _item_page(redraw: Redraw, one: Evidence) -> str:
    draw, call = redraw.draw, call_of(one.events)
    title = f"Sample {draw.seq}, item {one.item.rank} of {draw.size}"
    back = tag("p", tag("a", "All items", href="index.html"), ". All times are UTC.")
    top = [tag("h1", title), back, *_doubt(redraw)]
    if not one.is_held:
        said = (
            f"It is event {one.item.seq:,}, which is not in this bundle."
            if one.item.seq
            else "It is not in this bundle, or its row has no seq or call_id to find it by."
        )
        return page(title, [*top, tag("p", said, class_="lead")], {})
    if one.is_erased:
        said = "Its content is gone, so it cannot be tested. It stays in the sample."
        top.append(tag("p", tag("b", "Erased. "), said, class_="lead"))
    named = {"Population": cut(draw.population), "Id": cut(one.item.item_id)}
    if call:
        trust = "" if call[1] == "enforced" else ": reported by its producer, and not enforced"
        named |= {"Call": call[0], "Capture": call[1] + trust}
        return page(title, [*top, _in_brief(one), facts(named)], _call_sections(one))
    sections = {
        "Its row": [_fields(one.row)] if one.row else [],
        "Its event": [part for event in one.events for part in _event(event)],
    }
    return page(title, [*top, facts(named)], {k: v for k, v in sections.items() if v})


def _in_brief(one: Evidence) -> Markup:
    def said(words: Callable[[Row], str], *types: str) -> str:
        lines = (
            f"{words(event)}, at {time(event['occurred_at']) or 'no recorded time'}"
            for event in one.events
            if event["type"] in types
        )
        return "; ".join(lines) or "None recorded"

    exceptions = "; ".join(f"{name}: {cut(wrong)}" for name, wrong, _ in one.tests if wrong)
    brief = {
        "Request": said(lambda e: f"{e['data']['tool']}, by {e['actor']}", *_REQUESTS),
        "Decision": said(lambda e: e["data"]["action"].replace("_", " "), "call.decided"),
        "Approval": said(lambda e: f"{e['type'].partition('.')[2]} by {e['actor']}", *_VERDICTS),
        "Outcome": said(lambda e: e["data"]["outcome"], "call.finished"),
        "Exceptions": tag("b", exceptions) if exceptions else "None",
    }
    return facts(brief, "opening")


def _call_sections(one: Evidence) -> dict[str, list[Markup]]:
    def of(*types: str) -> list[Row]:
        return [event for event in (*one.causes, *one.events) if event["type"] in types]

    def shown(events: Sequence[Row], otherwise: str = "") -> list[Markup]:
        parts = [part for event in events for part in _event(event)]
        return parts or [tag("p", otherwise, class_="faint")]

    asked = [_with(event, decision=False) for event in of(*_REQUESTS)]
    decided = [_with(event, decision=True) for event in of("call.decided")]
    sections = {
        "Request": shown([*of("message.admitted"), *asked], "No request is recorded."),
        "Decision": [_fields(event["data"], _content(event)) for event in decided]
        or shown([], "No decision is recorded."),
        "Policy": [part for policy in one.policies for part in _policy(policy)]
        or shown([], "No policy's text is recorded for it."),
        **{name: shown(of(*types), otherwise) for name, (types, otherwise) in _STEPS.items()},
    }
    if of("request.shown"):
        sections["What was shown"].append(tag("p", _SHOWING))
    placed = {*_REQUESTS, *(kind for types, _ in _STEPS.values() for kind in types)}
    if others := [event for event in one.events if event["type"] not in placed]:
        sections["Other events"] = shown(others)
    if one.tests:
        rows = [
            (name, tag("b", cut(wrong)) if wrong else f"Untestable: {cut(why)}" if why else "None")
            for name, wrong, why in one.tests
        ]
        sections["Checks"] = [table(("Check", "Exception"), rows, "exceptions")]
    return sections


def _with(event: Row, decision: bool) -> Row:
    """With only the fields of the decision, or only the others."""
    return event | {
        part: {name: value for name, value in fields.items() if (name in _DECISION) == decision}
        for part in ("data", "content")
        if event["type"] == "call.decided" and isinstance(fields := event[part], dict)
    }


def _event(event: Row) -> Iterator[Markup]:
    yield tag("h3", event["type"], tag("span", f" event {event['seq']:,}", class_="faint"))
    who = {
        "occurred": event["occurred_at"] or "At no recorded time",
        "recorded": event["recorded_at"],
        "by": ", ".join(filter(None, (event["actor"], event["actor_kind"], event["assurance"]))),
        **{name: event[name] for name in ("on_behalf_of", "os_user", "via")},
        "producer": None if event["capture"] == "enforced" else event["producer"],
    }
    if event["type"].startswith("approval."):
        role = event.get("token_role")
        who["token's role"] = role or "None: it came with no token of this ledger"
    tool = {"tool": event["data"].get("tool")}
    yield _fields(who, tool, _content(event), event["data"] | {"tool": None})


def _content(event: Row) -> Row:
    if event["content_digest"] and event["content"] is None:
        return {"content": badge("inconclusive", "erased" if event["erased"] else "withheld")}
    return event["content"] if isinstance(event["content"], dict) else {}


def _policy(policy: Row) -> Iterator[Markup]:
    yield _fields({k: policy[k] for k in ("policy_digest", "activated_by", "activated_at", "path")})
    yield _block(policy["text"])


def _fields(*groups: Mapping[str, object]) -> Markup:
    listed = (
        joined([tag("dt", name.replace("_", " ").capitalize()), tag("dd", _value(value))])
        for group in groups
        for name, value in group.items()
        if value not in (None, "", []) and name not in _UNSHOWN
    )
    return tag("dl", *listed, class_="fields")


def _value(value: object) -> object:
    if isinstance(value, Markup):
        return value
    if isinstance(value, datetime):
        return time(value)
    if isinstance(value, dict):
        # As lines, so that a command or a file's text reads as it was written.
        return _block("\n".join(f"{name}: {as_text(one)}" for name, one in masked(value).items()))
    text = "\n".join(map(as_text, masked(value))) if isinstance(value, list) else as_text(value)
    return _block(text) if "\n" in text or len(text) > 200 else mask_secrets(text)


def _block(text: str) -> Markup:
    safe = mask_secrets(text).replace("\r\n", "\n").expandtabs(4)
    block = tag("pre", safe[:VALUE_CHARS_MAX])
    if len(safe) <= VALUE_CHARS_MAX:
        return block
    rest = f"And {len(safe) - VALUE_CHARS_MAX:,} more characters, in `populations/events.parquet`."
    return joined([block, tag("p", prose(rest), class_="faint")])
