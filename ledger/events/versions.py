"""The newest version of each type, for readers that do without the models. A test compares them."""

_AT_1 = """
    anchor.cosigned anchor.failed anchor.timestamped approval.granted approval.rejected
    approval.revoked artifact.bound artifact.captured authorization.decided broker.refused
    broker.requested call.delegated call.forwarded call.paused call.refused call.requested
    call.resumed call.reviewed capability.minted capability.revoked commit.created content.read
    destination.added erasure.purged exception.answered facts.published foreign.recorded
    freeze.declared freeze.lifted hold.released import.collided import.recorded key.rotated
    ledger.created message.admitted message.refused notification.sent override.reviewed
    producer.expected producer.heartbeat producer.retired queue.claimed queue.interrupted
    queue.settled sample.drawn session.configured snapshot.restored snapshot.taken
    standing.granted standing.revoked statement.approved token.revoked token.signed_in
    token.signed_out trust.closed trust.installed trust.refused trust.revoked unit.exited
    unit.launched unit.registered unit.stopped
"""
_AT_2 = """
    call.decided call.finished call.started erasure.refused erasure.requested export.created
    hold.placed policy.activated request.shown token.created
"""
NEWEST = dict.fromkeys(_AT_1.split(), 1) | dict.fromkeys(_AT_2.split(), 2)
