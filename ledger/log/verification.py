"""Recomputing the whole log from its records. It only reads."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from hashlib import sha256

from ledger.errors import BadInput, StoreDamaged, VerificationFailed
from ledger.log import outside_times
from ledger.log.application import SUBJECT_KEY, Log
from ledger.log.erased import purge_owed
from ledger.log.outside_times import Coverage, Required
from ledger.log.signer import key_chain
from ledger.log.tlog.keychain import KeyChain
from ledger.log.tlog.note import VerifierKey, to_base64
from ledger.log.walk import (
    Claim,
    Range,
    Walk,
    audit_elsewhere,
    bad_event,
    check_ahead,
    check_elsewhere,
)
from ledger.util.process_pool import map_ahead, starting
from ledger.util.progress import Progress, unwatched

# Below this, starting a worker takes longer than it saves.
SHARED_FROM_EVENTS = 50_000
# With more, they would only wait for the check of the database's own structure.
_PROCESSES_MAX = 4
_RANGE_EVENTS_MIN, _RANGE_EVENTS_MAX = 2**13, 2**16


@dataclass(frozen=True)
class Verification:
    """What a passed verification can vouch for."""

    events: int
    root: str
    key: str
    signed: int
    """How many events, from the first, some checkpoint covers."""
    anchored: int
    """How many of them a checkpoint from outside the ledger covers."""
    erased: int
    """How many have no content because a recorded erasure took it."""
    warnings: tuple[str, ...]
    """What it cannot vouch for."""
    outside: tuple[Coverage, ...] = ()
    """What each witness and authority that was required vouches for."""


def verify(
    log: Log,
    signers_checkpoint: str | None,
    outside: Sequence[str] = (),
    trusted: Sequence[VerifierKey] = (),
    progress: Progress = unwatched,
    required: Required | None = None,
    address: str | None = None,
) -> Verification:
    """With the store's `address`, other processes share a long log."""
    required = required or Required()
    try:
        return _verify(log, signers_checkpoint, outside, trusted, progress, required, address)
    except StoreDamaged as error:
        raise VerificationFailed(str(error).removesuffix("; run `ledger verify`")) from None


def _verify(
    log: Log,
    signers_checkpoint: str | None,
    outside: Sequence[str],
    trusted: Sequence[VerifierKey],
    progress: Progress,
    required: Required,
    address: str | None,
) -> Verification:
    # Checkpoints first: one signed while we read must not seem to lie beyond the end.
    stored = log.recorder.checkpoints()
    size, queue_index = log.recorder.queue_index()
    Walk(log, []).through(1)
    keys = key_chain(log)
    since = {valid.key: valid.seq for valid in keys.ranges}
    if not since.keys() >= set(trusted):
        raise VerificationFailed(f"the log names another key than the one given: {keys.current}", 1)
    anchors = [_claim("the checkpoint that was given", note, keys) for note in outside]
    claims = anchors + [_stored_claim(signed_size, note, keys) for signed_size, note in stored]
    if signers_checkpoint is not None:
        claims.append(_claim("the checkpoint beside the signing key", signers_checkpoint, keys))
    claims += [
        Claim(f"the key rotation at event {valid.seq}", taken.size, taken.root)
        for valid in keys.ranges
        if (taken := valid.taken_over) and valid.seq <= size
    ]

    walk = Walk(log, claims)
    # Nobody else can see what this thread has not committed.
    if address and size >= SHARED_FROM_EVENTS and not log.recorder.is_writing():
        audit = _walk_in_parallel(walk, log, address, size, claims, progress)
    else:
        with ThreadPoolExecutor(1) as beside:
            audit = beside.submit(log.recorder.audit).result
            walk.through(size, progress)
    walk.finish(queue_index)
    warnings = audit()
    # Anyone can make a log that hands over to a public key. Only its signature ties it to one.
    if trusted and 1 < (first := min(since[key] for key in trusted)) > walk.signed:
        raise bad_event(first, "names the key that was given, but that key has signed nothing here")
    secrets = {name: sha256(value).hexdigest() for name, value in log.recorder.secrets().items()}
    if secrets != {SUBJECT_KEY: log.creation.get("subject_key_digest")}:
        raise VerificationFailed("the key for subject tags is not the one that event 1 names")

    found = outside_times.check(log, size, keys, outside, required)
    given = max((anchor.size for anchor in anchors), default=0)
    anchored = max([given, *(one["events"] for one in found.covered)])
    is_covered = bool(anchored) and outside_times.is_idle_since(log, anchored)
    warnings += _limits(size, walk.signed, given, size if is_covered else anchored) + found.warnings
    if owed := purge_owed(log):
        warnings.append(
            f"the purge after the erasure at event {owed} is still owed, so the folder may hold "
            "copies of what it erased; `ledger erase --resume` finishes it"
        )
    root, key = to_base64(walk.tree.root()), str(keys.current)
    return Verification(
        size, root, key, walk.signed, anchored, walk.erased, tuple(warnings), tuple(found.covered)
    )


def _walk_in_parallel(
    walk: Walk, log: Log, address: str, size: int, claims: list[Claim], progress: Progress
) -> Callable[[], list[str]]:
    """Ranges are checked ahead, in any order. Only `walk` names a fault, so it is the first.

    Returns what gives the result of the database's audit, which a worker does before its ranges.
    """
    step = min(max(size // 128, _RANGE_EVENTS_MIN), _RANGE_EVENTS_MAX)
    ending = defaultdict(list)
    for claim in claims:
        if claim.size <= size:
            ending[(claim.size - 1) // step].append(claim)
    parts = [Range(at, min(at + step, size), ending[at // step]) for at in range(0, size, step)]
    count = min(os.cpu_count() or 1, _PROCESSES_MAX) - 1
    here, elsewhere = partial(check_ahead, log), partial(check_elsewhere, address)
    with starting("ledger.log.walk", count, partial(audit_elsewhere, address)) as workers:
        for part, checked in zip(parts, map_ahead(here, parts, workers, elsewhere), strict=True):
            if not (checked and walk.skip(checked)):
                walk.through(part.stop)
            progress("Verifying", part.stop, size)
        warnings = workers[0].first_result if workers else None
    return log.recorder.audit if warnings is None else lambda: warnings


def _claim(name: str, note: str, keys: KeyChain) -> Claim:
    try:
        checkpoint = keys.open(note)
    except (BadInput, VerificationFailed) as error:
        raise VerificationFailed(f"{name} does not hold: {error}") from None
    return Claim(name, checkpoint.size, checkpoint.root)


def _stored_claim(size: int, note: str, keys: KeyChain) -> Claim:
    claim = _claim(f"the stored checkpoint of size {size}", note, keys)
    if claim.size != size:
        raise VerificationFailed(f"{claim.name} is really of size {claim.size}")
    return claim


def _limits(size: int, signed: int, given: int, anchored: int) -> list[str]:
    limits = []
    if signed < size:
        limits.append(
            f"events {signed + 1} to {size} are not signed yet, so a rewrite or loss of them "
            "would not show; `ledger checkpoint` signs them"
        )
    if not anchored:
        limits.append(
            "unanchored: no checkpoint from outside was given, so a restored older copy, or a "
            "rewrite by someone with the signing key, cannot be told from the real ledger"
        )
    elif anchored < size:
        last = "the checkpoint given" if anchored == given else "the last anchor"
        limits.append(f"events {anchored + 1} to {size} are newer than {last}")
    if anchored and not given:
        limits.append(
            "an older copy of the ledger would pass too, with its own anchors; --checkpoint with "
            "a witness's latest exposes one"
        )
    return limits
