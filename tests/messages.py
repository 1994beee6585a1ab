"""Envelopes, and the way in that fits each origin."""

ORIGINS = {
    "operator": {"actor_id": "ada"},
    "channel": {"channel_id": "c1", "sender_id": "mallory"},
    "webhook": {"source": "github"},
    "callback": {"descriptor_id": "d1"},
    "timer": {"timer_id": "t1"},
    "system": {"subsystem": "scheduler"},
    "task": {"task_id": "k1"},
}
USUAL = {
    "operator": ("operator_prompt", "cli_prompt", "local_process"),
    "channel": ("channel_event", "http_public_enqueue", "public_unauthenticated"),
    "webhook": ("webhook_event", "http_webhook", "public_unauthenticated"),
    "callback": ("callback_event", "http_callback_enqueue", "external_trigger_capability"),
    "timer": ("timer_tick", "timer_scheduler", "runtime_owned"),
    "system": ("internal_followup", "runtime_system", "runtime_owned"),
    "task": ("task_result", "task_rejoin", "runtime_owned"),
}


def envelope(sender="operator", **fields):
    usual = {"kind": USUAL[sender][0], "origin": {"kind": sender, **ORIGINS[sender]}}
    return {"agent_id": "bot", **usual, "body": {"type": "text", "text": "hello"}, **fields}


def admit(ledger, sender="operator", surface=None, context=None, queue=True, **fields):
    way_in = {"surface": surface or USUAL[sender][1], "context": context or USUAL[sender][2]}
    return ledger.messages.admit(envelope(sender, **fields), **way_in, queue=queue)
