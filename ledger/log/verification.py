"""Recomputing the whole log from its records. It only reads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from ledger.errors import BadInput, StoreDamaged, VerificationFailed
from ledger.log import rows
from ledger.log.application import SUBJECT_KEY, Log
from ledger.log.merkle import HASH_BYTES, Frontier
from ledger.log.notes import VerifierKey, to_base64
from ledger.log.proofs import Checkpoint
from ledger.log.rows import Moves, Row
from ledger.log.signer import verifier_key
from ledger.progress import Progress, unwatched

_COPIED_COLUMNS = ("seq", "capture", "id", "stream", "stream_version", "type")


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
    warnings: tuple[str, ...]
    """What it cannot vouch for."""


class _Claim(NamedTuple):
    name: str
    checkpoint: Checkpoint


def verify(
    log: Log,
    signers_checkpoint: str | None,
    outside: Sequence[str] = (),
    key: VerifierKey | None = None,
    progress: Progress = unwatched,
) -> Verification:
    try:
        return _verify(log, signers_checkpoint, outside, key, progress)
    except StoreDamaged as error:
        raise VerificationFailed(str(error).removesuffix("; run `ledger verify`")) from None


def _verify(
    log: Log,
    signers_checkpoint: str | None,
    outside: Sequence[str],
    given_key: VerifierKey | None,
    progress: Progress,
) -> Verification:
    # Checkpoints first: one signed while we read must not seem to lie beyond the end.
    stored = log.recorder.checkpoints()
    size, agenda = log.recorder.whole_agenda()
    _Walk(log, []).through(1)
    key = verifier_key(log)
    if given_key is not None and given_key != key:
        raise VerificationFailed(f"event 1 names another key than the one given: {key}", 1)
    anchors = [_claim("the checkpoint that was given", note, key) for note in outside]
    claims = anchors + [_stored_claim(signed_size, note, key) for signed_size, note in stored]
    if signers_checkpoint is not None:
        claims.append(_claim("the checkpoint beside the signing key", signers_checkpoint, key))

    with ThreadPoolExecutor(1) as beside:
        audit = beside.submit(log.recorder.audit)
        walk = _Walk(log, claims)
        walk.through(size, progress)
        walk.finish(agenda)
        warnings = audit.result()
    secrets = {name: sha256(value).hexdigest() for name, value in log.recorder.secrets().items()}
    if secrets != {SUBJECT_KEY: log.creation.get("subject_key_digest")}:
        raise VerificationFailed("the key for subject tags is not the one that event 1 names")

    anchored = max((anchor.checkpoint.size for anchor in anchors), default=0)
    warnings += _limits(size, walk.signed, anchored)
    root = to_base64(walk.tree.root())
    return Verification(size, root, str(key), walk.signed, anchored, tuple(warnings))


class _Walk:
    """One pass in seq order, which stops at the first event that does not hold."""

    def __init__(self, log: Log, claims: list[_Claim]) -> None:
        self.tree = Frontier()
        self.signed = 0
        self._recorder = log.recorder
        self._recorded_at = ""
        self._agenda = Moves()
        self._ahead = sorted(claims, key=lambda claim: claim.checkpoint.size, reverse=True)

    def through(self, size: int, progress: Progress = unwatched) -> None:
        self._meet_checkpoints()
        for page in self._recorder.pages(0, size):
            after, keys = self.tree.size, set[tuple[str, int]]()
            for row in page:
                fields = self._check(row)
                keys.update((key, row.seq) for key in rows.lookup_keys(fields))
                if self._ahead and self._ahead[-1].checkpoint.size == row.seq:
                    self._meet_checkpoints()
            if odd := keys ^ self._recorder.lookups(after, self.tree.size):
                raise _bad(int(min(seq for _, seq in odd)), "is not indexed as its record says")
            progress("Verifying", self.tree.size, size)
        if self.tree.size < max(size, 1):
            raise _bad(self.tree.size + 1, "is missing")

    def finish(self, agenda: Moves) -> None:
        if self._ahead:
            name, checkpoint = self._ahead[0]
            raise _bad(
                self.tree.size + 1,
                f"is missing: {name} has {checkpoint.size} events, the log {self.tree.size}",
            )
        for stream, _ in agenda.items() ^ self._agenda.items():
            first = self._recorder.select_events(stream, limit=1)
            fault = f"the agenda does not list {stream!r:.200} where the records put it"
            raise VerificationFailed(fault, first[0].id if first else None)  # type: ignore[attr-defined]

    def _check(self, row: Row) -> dict[str, Any]:
        seq = self.tree.size + 1
        if row.seq != seq:
            raise _bad(seq, "is missing")
        hashes = self.tree.add(row.record)
        if hashes[:HASH_BYTES] != row.hashes[:HASH_BYTES]:
            raise _bad(seq, "does not match the hash that it was recorded with")
        if hashes != row.hashes:
            raise _bad(seq, "holds tree hashes that the records up to it do not give")
        try:
            fields: dict[str, Any] = orjson.loads(row.record)
            copied = tuple(fields[name] for name in _COPIED_COLUMNS)
            went_back = fields["recorded_at"] < self._recorded_at
            rows.lookup_keys(fields)
            if "agenda" in fields:
                self._agenda.pop(fields["stream"], None)
                if place := rows.listed(fields["agenda"], seq):
                    self._agenda[fields["stream"]] = place
        except (ValueError, LookupError, TypeError):
            raise _bad(seq, "is not a record of format 1") from None
        if copied != row[:6]:
            name = next(name for name in _COPIED_COLUMNS if fields[name] != getattr(row, name))
            raise _bad(seq, f"has another {name} in its column than in its record")
        if went_back:
            raise _bad(seq, "was recorded before the event ahead of it")
        self._recorded_at = fields["recorded_at"]
        _check_content(row, fields)
        return fields

    def _meet_checkpoints(self) -> None:
        vouched = self.signed
        while self._ahead and self._ahead[-1].checkpoint.size == self.tree.size:
            name, checkpoint = self._ahead.pop()
            if checkpoint.root != self.tree.root():
                raise VerificationFailed(
                    f"the first {checkpoint.size} events are not those that {name} signed: "
                    f"history was rewritten at or after event {vouched + 1}",
                    vouched + 1,
                )
            self.signed = checkpoint.size


def _check_content(row: Row, fields: dict[str, Any]) -> None:
    digest = fields.get("content_digest")
    if row.content is None or row.salt is None:
        if digest is not None:
            raise _bad(row.seq, "has lost its content")
    elif digest != rows.content_digest(row.salt, row.content) or len(row.content) != fields.get(
        "content_size"
    ):
        raise _bad(row.seq, "has other content than it was recorded with")


def _claim(name: str, note: str, key: VerifierKey) -> _Claim:
    try:
        return _Claim(name, Checkpoint.open(note, key))
    except (BadInput, VerificationFailed) as error:
        raise VerificationFailed(f"{name} does not hold: {error}") from None


def _stored_claim(size: int, note: str, key: VerifierKey) -> _Claim:
    claim = _claim(f"the stored checkpoint of size {size}", note, key)
    if claim.checkpoint.size != size:
        raise VerificationFailed(f"{claim.name} is really of size {claim.checkpoint.size}")
    return claim


def _limits(size: int, signed: int, anchored: int) -> list[str]:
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
        limits.append(f"events {anchored + 1} to {size} are newer than the checkpoint given")
    return limits


def _bad(seq: int, fault: str) -> VerificationFailed:
    return VerificationFailed(f"event {seq} {fault}", seq)
