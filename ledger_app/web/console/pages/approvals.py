"""A request's page, and the answer to one."""

from datetime import timedelta
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse
from markupsafe import Markup

from ledger.errors import Refused
from ledger.gate.calls.answers import refusal_of_grant
from ledger.gate.calls.approval_display import Display, Displays, Dossier
from ledger.gate.calls.approvals import Verdict
from ledger.gate.gate import Gate
from ledger.rules.calls import standing
from ledger_app.web.console.arguments import arguments_of
from ledger_app.web.console.auth import Approver, Client, Reader, page
from ledger_app.web.console.cards import activities_with_reads, card_of, state_of, unanswered
from ledger_app.web.console.pages.inbox import unreviewed
from ledger_app.web.console.templating import RENDERER, draw, link
from projections.api import Listed, open_requests

routes = APIRouter()

_NEXT_TRIED_MAX = 50


@routes.get("/approvals/{approval_id}")
async def request_page(approval_id: str, client: Reader, after: str = "") -> Response:
    """`after` is the request that was answered before this one."""
    return await _page(client, approval_id, after)


@routes.get("/live/request")
async def changed(id: str, client: Reader, after: str = "", seen: str = "") -> Response:
    """The head of a request's page again, if it differs from the one that was `seen`."""
    head = await client.read(lambda gate: _head(client, gate, id, after))
    if head["state"] == seen:
        return Response(None, 204)
    return await page(client.request, "request_head", **head)


@routes.post("/approvals/{approval_id}/{verdict}")
async def answer(approval_id: str, verdict: Verdict, client: Approver) -> Response:
    _, _, current = await _drawn(client, approval_id)
    client.request.state.back = f"/approvals/{current.approval_id}"
    cited = client.form.get("showing", "")
    said = (client.reason, client.form.get("standing") or None)
    try:
        await client.write(lambda gate: Displays(gate).answer(verdict, current, cited, *said))
    except Refused as refusal:
        return await _page(client, approval_id, "", refusal)
    head = await client.read(lambda gate: _head(client, gate, approval_id, ""))
    path = f"/approvals/{head['following']}" if head["following"] else "/"
    return RedirectResponse(link(path, after=approval_id), 303)


async def _page(
    client: Client, approval_id: str, after: str, refusal: Refused | None = None
) -> Response:
    dossier, drawn, showing = await _drawn(client, approval_id)
    head = await client.read(lambda gate: _head(client, gate, approval_id, after))
    terms = await client.read(lambda gate: gate.policy_state().terms)
    answers = client.token.may("approver") and head["card"].is_revocable
    if answers and not await client.read(lambda gate: Displays(gate).is_recorded(showing)):
        await client.write(lambda gate: Displays(gate).record(showing))
    no_standing = standing.refuse_grant(head["card"].call, timedelta(), terms)
    return await page(
        client.request,
        "request",
        409 if refusal else 200,
        **head,
        dossier=dossier,
        drawn=drawn,
        showing=showing.id if answers else None,
        lengths=[] if no_standing else _lengths(terms.standing),
        no_standing=no_standing,
        refusal=refusal and str(refusal).split(f"{approval_id}: ", 1)[-1],
        is_kept=refusal and refusal.reason != "stale_showing",
        typed=client.reason or "",
    )


def _head(client: Client, gate: Gate, approval_id: str, after: str) -> dict[str, Any]:
    """All that may change while the page is open."""
    mine = unanswered(open_requests(client.service.ledger), client.token.name)
    head = {
        "card": card_of(gate, client.token, approval_id),
        "last": card_of(gate, client.token, after) if after else None,
        "waiting": len(mine) + len(unreviewed(gate)),
        "following": _following(gate, client.token.name, mine, approval_id),
    }
    return head | {"state": state_of(head, f"{gate.log.now():%H%M}")}


def _following(gate: Gate, who: str, mine: list[Listed], approval_id: str) -> str | None:
    """The next that this person can grant. Those that they skipped come round again last."""
    asked, now = gate.log.find("enforced", f"{approval_id}/decided"), gate.log.now()
    others = [one for one in mine if one.approval_id != approval_id]
    others.sort(key=lambda one: asked is not None and one.seq < asked.seq)
    for one in others[:_NEXT_TRIED_MAX]:
        if not refusal_of_grant(gate, gate.known_call(one.approval_id), who, now):
            return one.approval_id
    return None


def _lengths(longest: timedelta | None) -> list[str]:
    """For how long a standing grant is offered."""
    most = int(longest.total_seconds()) if longest else 0
    seconds = [one for one in (900, 3600) if one < most] + [most] * (most > 0)
    return [
        f"{one // 3600}h" if one % 3600 == 0 else f"{one // 60}m" if one % 60 == 0 else f"{one}s"
        for one in seconds
    ]


async def _drawn(client: Client, approval_id: str) -> tuple[Dossier, Markup, Display]:
    def drawn(gate: Gate) -> tuple[Dossier, Markup, Display]:
        dossier = Displays(gate).dossier(approval_id)
        arguments = arguments_of(dossier.proposal.args, dossier.proposal.tool)
        activities = activities_with_reads(gate.known_call(approval_id).decided)
        html = draw("dossier", dossier=dossier, arguments=arguments, activities=activities)
        return (
            dossier,
            html,
            Display.of(dossier, client.token.name, RENDERER, html, arguments.folded),
        )

    return await client.read(drawn)
