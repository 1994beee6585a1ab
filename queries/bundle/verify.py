"""Verify an evidence bundle. It needs Python 3.11 and `cryptography`, and it only reads.

    python3 verify.py BUNDLE --key VKEY [--checkpoint FILE] [--witness-key VKEY]

Get the keys, and any checkpoint, by another route than the bundle. Exit 0: it holds. 1: it does
not. 2: bad usage, or no key. The tree is RFC 6962's; notes and cosignatures are C2SP's.
"""

import os
import sys

if __name__ == "__main__":
    # Python looks beside a script first, where a planted json.py would run in place of its own.
    sys.path = [p for p in sys.path if p != os.path.realpath(__file__).rpartition("/")[0]]

import argparse
import hashlib
import heapq
import json
import re
from array import array
from base64 import b64decode
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

HEADER = "ledger evidence bundle 1"
NOTE_BYTES_MAX, RECORD_BYTES_MAX, CONTENT_BYTES_MAX = 2**20, 9 * 2**20, 257 * 2**20
NO_KEY = (
    "the bundle agrees with itself, but anyone can make one that does. Give --key: the ledger's "
    "verifier key, which must reach you by another route than the bundle"
)
_COSIGNED, _STAMPED = "anchor.cosigned", "anchor.timestamped"
_CONTENT = re.compile(rb'\{"seq":(\d{1,18}),"salt":(?:"([0-9a-f]{32})"|null),"content":')


class Failed(Exception):
    def __init__(self, message: str, seq: int | None = None) -> None:
        super().__init__(message)
        self.seq = seq


class Required(NamedTuple):
    """The outsiders who must have signed. Only `ledger verify` can open a time stamp."""

    witnesses: Sequence[str] = ()
    skew: timedelta = timedelta(minutes=5)
    authorities: Sequence[str] = ()
    open_stamp: Callable[[str, str], tuple[datetime, str, list[int]]] | None = None


class Coverage(TypedDict):
    kind: str
    who: str
    events: int
    existed_by: str
    longest_wait_seconds: int


def coverage_line(one: Coverage) -> str:
    verb = "Cosigned" if one["kind"] == "witness" else "Time-stamped"
    return (
        f"{verb} by {one['who']}: the first {one['events']:,} events existed by "
        f"{one['existed_by']}. The longest that one waited for that, from its recorded time, is "
        f"{timedelta(seconds=one['longest_wait_seconds'])}."
    )


class BundleVerification(NamedTuple):
    """What a bundle that holds can vouch for."""

    events: int
    first_seq: int
    last_seq: int
    context: int
    cutoff_seq: int
    anchored: int
    content: int
    erased: int
    withheld: int
    key: str
    manifest_sha256: str
    outside: tuple[Coverage, ...] = ()
    warnings: tuple[str, ...] = ()
    masked: int = 0

    def text(self) -> str:
        span = f"events {self.first_seq:,} to {self.last_seq:,}" if self.events else "no event"
        lines = [
            f"OK: the bundle holds {span} of a signed log of {self.cutoff_seq:,}, with no gap, "
            f"and {self.context:,} more as context.",
            f"Content:  {self.content:,} as recorded, {self.erased:,} erased by a recorded "
            f"erasure, {self.withheld:,} withheld",
            f"Key:      {self.key}",
            f"Manifest: {self.manifest_sha256}",
            *map(coverage_line, self.outside),
            f"Note: a checkpoint from outside covers the first {self.anchored:,} events."
            if self.anchored
            else "Note: unanchored: no checkpoint from outside was given, so a rewrite by someone "
            "with the signing key would not show.",
            *(f"Note: {warning}." for warning in self.warnings),
        ]
        if self.masked:
            lines.append(
                f"Note: secrets were masked in the content of {self.masked:,} more, which is the "
                "exporter's word. In content.jsonl those have no salt, and list their masks."
            )
        if self.events + self.context < self.cutoff_seq:
            lines.append("Note: that the period has no other events is the exporter's word.")
        return "\n".join(lines)


def verify(
    folder: Path, keys: Sequence[str], anchors: Sequence[str], need: Required | None = None
) -> BundleVerification | None:
    """Raises `Failed`. With no key there is nothing to vouch for, and the answer is None."""
    note = _check_files(folder)
    outside = Outside(folder, need or Required())
    walk = Walk(folder, anchors, outside)
    for _ in walk:
        pass
    covered = outside.check(walk)
    with _reading("manifest"):
        _check_signature(note, walk.keys[-1][1])
    if not keys:
        return None
    # Each key of the chain endorsed the next, and the last one signed the manifest.
    if not set(keys) & {key for _, key in walk.keys}:
        raise Failed(f"the key given is not this bundle's, which is {walk.keys[-1][1]!a}")
    events = walk.last - walk.first + 1
    anchored = max([walk.anchored, *(one["events"] for one in covered)])
    return BundleVerification(
        *(events, walk.first, walk.last, walk.records - events, walk.tree.size, anchored),
        *(len(walk.present) - len(walk.masked), len(walk.erased)),
        len(walk.absent) - len(walk.erased),
        *(walk.keys[-1][1], _sha256(note.encode()).hex()),
        masked=len(walk.masked),
        outside=tuple(covered),
        warnings=tuple(outside.warnings),
    )


def _check_files(folder: Path) -> str:
    """The manifest's paths are only compared with what is there, so none can lead elsewhere."""
    with _reading("manifest"):
        note = read(folder / "manifest", NOTE_BYTES_MAX).decode()
        header, *lines = note.rpartition("\n\n")[0].split("\n")
        _require(header == HEADER, f"it does not start with {HEADER!r}")
        listed = {line[66:]: line[:64] for line in lines}
        _require(len(listed) == len(lines), "it lists a file twice")
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        with _reading(f"{name!a:.200}"):
            if path.is_dir() and not path.is_symlink():
                _require(any(one.startswith(f"{name}/") for one in listed), "it is an extra folder")
            elif name != "manifest":
                with _opened(path) as file:
                    _require(
                        name in listed, "it is an extra file, which the manifest does not list"
                    )
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                _require(digest == listed.pop(name), "it is not as the manifest has it")
    for name in listed:
        raise Failed(f"{name!a:.200}: it is missing, though the manifest lists it")
    return note


class Walk:
    """Yields each record's seq, bytes and content. Only its end shows that they all hold."""

    parse: Callable[[bytes], Any] = staticmethod(json.loads)

    def __init__(
        self, folder: Path, anchors: Sequence[str] = (), outside: "Outside | None" = None
    ) -> None:
        self.folder, self._outside = folder, outside
        with _reading("bundle.json"):
            self.cover = json.loads(read(folder / "bundle.json", NOTE_BYTES_MAX))
            self.first, self.last = int(self.cover["first_seq"]), int(self.cover["last_seq"])
            self.cutoff = int(self.cover["cutoff_seq"])
            self.with_content = self.cover["with_content"] is True
            _require(0 < self.first <= self.last + 1 <= self.cutoff + 1, "its range is no range")
        with _reading("the checkpoint that was given"):
            self.anchors = [(int(note.split("\n")[1]), note) for note in anchors]
        self.anchored = max((size for size, _ in self.anchors), default=0)
        sizes = {self.cutoff, *(size for size, _ in self.anchors)}
        self.tree = Tree(sizes | (outside.sizes() if outside else set()))
        self._sizes = sorted(self.tree.sizes)
        self.keys: list[tuple[int, str]] = []
        self.erasures: list[tuple[int, int]] = []
        self.present, self.absent, self.erased = array("q"), array("q"), array("q")
        self.masked = array("q")
        self.records = 0

    def __iter__(self) -> Iterator[tuple[int, bytes, bytes | None]]:
        subtrees, contents = self._subtrees(), self._contents()
        held = next(contents, None)
        both = heapq.merge(self._range(), self._records("context.jsonl"), key=lambda one: one[0])
        for seq, record, fields in both:
            self._fill(seq - 1, subtrees)
            if seq == 1 or fields["capture"] == "enforced":
                self._follow(seq, fields)
            self.tree.add(1, _sha256(b"\0" + record))
            self.records += 1
            if self._outside:
                self._outside.see(seq, fields, bisect_left(self._sizes, seq))
            body = None
            if held and held[0] == seq:
                _, salt, body = held
                is_masked = not salt and body.startswith(b'{"masked":[')
                if is_masked and "content_digest" in fields and self.cover.get("mask_secrets"):
                    self.masked.append(seq)
                elif _sha256(salt + body).hex() != fields.get("content_digest"):
                    raise Failed(f"content.jsonl: event {seq} was recorded with other content", seq)
                self.present.append(seq)
                held = next(contents, None)
            elif "content_digest" in fields:
                self.absent.append(seq)
            yield seq, record, body
        self._fill(self.cutoff, subtrees)
        _require(not held, "content.jsonl: it has content that is out of order, or of no record")
        _require(not next(subtrees, None), "proof: it has hashes to spare")
        self._check_checkpoints()
        self._check_erasures()

    def _records(self, name: str) -> Iterator[tuple[int, bytes, dict[str, Any]]]:
        with _reading(name):
            for line in _lines(self.folder / name, RECORD_BYTES_MAX):
                fields = self.parse(line)
                _require(type(fields["seq"]) is int and "capture" in fields, "a line is no record")
                yield fields["seq"], line, fields

    def _range(self) -> Iterator[tuple[int, bytes, dict[str, Any]]]:
        expected = self.first
        for one in self._records("records.jsonl"):
            if one[0] != expected:
                break
            yield one
            expected += 1
        else:
            if expected == self.last + 1:
                return
        raise Failed(f"records.jsonl: event {expected} is missing or out of place", expected)

    def _contents(self) -> Iterator[tuple[int, bytes, bytes]]:
        with _reading("content.jsonl"):
            for line in _lines(self.folder / "content.jsonl", CONTENT_BYTES_MAX):
                _require(self.with_content, "it has content, which bundle.json says is withheld")
                if not (found := _CONTENT.match(line)) or not line.endswith(b"}"):
                    raise Failed("a line is not a seq, a salt and content")
                yield (
                    int(found[1]),
                    bytes.fromhex((found[2] or b"").decode()),
                    line[found.end() : -1],
                )

    def _subtrees(self) -> Iterator[tuple[int, bytes]]:
        with _reading("proof"):
            for line in _lines(self.folder / "proof", 100):
                first, last, root = line.split()
                count, digest = int(last) - int(first) + 1, b64decode(root, validate=True)
                whole = count > 0 and count.bit_count() == 1 and self.tree.size % count == 0
                fits = whole and int(first) == self.tree.size + 1 and len(digest) == 32
                _require(fits, f"it has no subtree that starts at event {self.tree.size + 1}")
                yield count, digest

    def _fill(self, size: int, subtrees: Iterator[tuple[int, bytes]]) -> None:
        """Events that are not in the bundle are stood in for by the hashes of their subtrees."""
        while self.tree.size < size and (subtree := next(subtrees, None)):
            self.tree.add(*subtree)
        if self.tree.size != size:
            raise Failed(f"proof: it and the records do not make up the first {size} events")

    def _follow(self, seq: int, fields: dict[str, Any]) -> None:
        """The keys and erasures. Only what the ledger itself enforced counts."""
        if seq > 1 and fields.get("type") not in ("key.rotated", "erasure.requested"):
            return
        with _reading(f"event {seq}", seq):
            data = fields["data"]
            if seq == 1:
                self.keys.append((1, key_text(data["verifier_key"])))
            elif fields["type"] == "key.rotated":
                key, note = key_text(data["verifier_key"]), data["endorsement"]
                title, at, root, named = _check_signature(note, self.keys[-1][1])
                said = (title, at, b64decode(root), named)
                meant = ("key rotation", str(seq), self.tree.root(), key)
                _require(said == meant, "its endorsement is of another key or history")
                self.keys.append((seq, key))
            else:
                # An erasure can only speak for events before it.
                self.erasures += [(int(a), min(int(b), seq - 1)) for a, b in data["ranges"]]

    def _check_checkpoints(self) -> None:
        _require(self.keys, "event 1, which names the first key, is missing")
        with _reading("checkpoint"):
            self.meet(self.cutoff, read(self.folder / "checkpoint", NOTE_BYTES_MAX).decode())
        for size, note in self.anchors:
            with _reading("the checkpoint that was given"):
                _require(
                    size <= self.cutoff,
                    f"it has {size} events, and the bundle's log only {self.cutoff}. A bundle "
                    "can be held only to a checkpoint from before it was made",
                )
                self.meet(size, note)

    def meet(self, size: int, note: str) -> None:
        key = [key for seq, key in self.keys if seq <= size][-1]
        origin, signed_size, root, *_ = _check_signature(note, key)
        _require((origin, signed_size) == (key.split("+")[0], str(size)), "it is of another log")
        _require(
            self.tree.roots.get(size) == b64decode(root),
            f"the first {size} events are not those that it signed: a record has been changed",
        )

    def _check_erasures(self) -> None:
        for seq, is_erased in _among(self.absent, self.erasures):
            if is_erased:
                self.erased.append(seq)
            elif self.with_content:
                fault = "is missing, and no erasure accounts for that"
                raise Failed(f"content.jsonl: the content of event {seq} {fault}", seq)
        for seq, is_erased in _among(self.present, self.erasures):
            if is_erased:
                raise Failed(f"content.jsonl: event {seq} has content that was erased", seq)


class Signed(NamedTuple):
    size: int
    at: datetime
    who: str
    is_recorded: bool


class Outside:
    """Cosignatures and time stamps, and the records' own times against theirs."""

    def __init__(self, folder: Path, need: Required) -> None:
        self.folder, self.need = folder, need
        self.warnings: list[str] = []
        self._events: dict[int, dict[str, Any]] = {}
        # Of the records between two signed sizes: the first, the last, and the first that is not
        # itself about anchoring.
        self._first: dict[int, tuple[int, str]] = {}
        self._last: dict[int, tuple[int, str]] = {}
        self._work: dict[int, tuple[int, str]] = {}
        self._time = ""

    def sizes(self) -> set[int]:
        """Read ahead, since an anchor comes after the size at which the walk must note the root."""
        found = set()
        for name in ("records.jsonl", "context.jsonl"):
            with _reading(name):
                for line in _lines(self.folder / name, RECORD_BYTES_MAX):
                    if b'"anchor.' in line and _anchor_type(fields := json.loads(line)):
                        found.add(int(fields["data"].get("size", 0)))
        return found

    def see(self, seq: int, fields: dict[str, Any], part: int) -> None:
        if not isinstance(at := fields.get("recorded_at"), str) or at < self._time:
            raise Failed(f"event {seq} was recorded before the event ahead of it", seq)
        self._time = at
        self._first.setdefault(part, (seq, at))
        self._last[part] = seq, at
        if not (kind := _anchor_type(fields)):
            self._work.setdefault(part, (seq, at))
        elif kind in (_COSIGNED, _STAMPED):
            self._events[seq] = fields

    def check(self, walk: Walk) -> list[Coverage]:
        """Once the walk has ended."""
        need, others = self.need, list[Signed]()
        by_witness: dict[str, list[Signed]] = {key: [] for key in need.witnesses}
        by_authority: list[list[Signed]] = [[] for _ in need.authorities]
        for seq, fields in self._events.items():
            with _reading(f"the anchor at event {seq}", seq):
                data, is_trusted = fields["data"], False
                note, at = data["checkpoint"], datetime.fromisoformat(data["anchored_at"])
                signed = Signed(data["size"], at.astimezone(UTC), data["signer"], True)
                _require(0 < signed.size < seq, "its checkpoint is not of the events before it")
                walk.meet(signed.size, note)
                said: tuple[datetime | None, str] = at, signed.who
                if fields["type"] == _COSIGNED:
                    key = key_text(data["witness_key"], 4)
                    said, is_trusted = (_cosigned_at(note, key), _name(key)), key in need.witnesses
                    by_witness.setdefault(key, []).append(signed)
                elif need.open_stamp:
                    stamped_at, who, under = need.open_stamp(data["response"], note)
                    said, is_trusted = (stamped_at, who), bool(under)
                    for index in under:
                        by_authority[index].append(signed)
                fault = "it has no signature with the time and signer that it records"
                _require(said == (at, signed.who), fault)
                others += [signed] * (not is_trusted)
        self._check_copies()
        self._add_loose(walk, by_witness)
        required = [
            ("witness", by_witness[key], _name(key)) for key in dict.fromkeys(need.witnesses)
        ]
        required += [("tsa", *one) for one in zip(by_authority, need.authorities, strict=True)]
        for kind, found, name in required:
            what = "cosignature by that key of" if kind == "witness" else "time stamp under"
            _require(found, f"there is no {what} {name}")
            for failure, is_certain in self._time_faults(found):
                if is_certain:
                    raise failure
                self.warnings.append(f"{failure}, unless it was sent that checkpoint late")
        if others:
            self.warnings.append(
                f"not relied on: {len(others):,} of its anchors, said to be by "
                f"{', '.join(sorted({ascii(one.who) for one in others}))}; --witness-key, and "
                "`ledger verify --tsa-cert`, check whose they are"
            )
            self.warnings += [str(failure) for failure, _ in self._time_faults(others)][:1]
        return [self._coverage(kind, found) for kind, found, _ in required]

    def _check_copies(self) -> None:
        for path in self.folder.glob("anchors/*"):
            with _reading(f"anchors/{ascii(path.name)[1:-1]}"):
                data = self._events[int(path.stem)]["data"]
                is_note = path.suffix == ".checkpoint"
                own = data["checkpoint"].encode() if is_note else b64decode(data["response"])
                _require(read(path, NOTE_BYTES_MAX) == own, "it is not as its event has it")

    def _add_loose(self, walk: Walk, by_witness: dict[str, list[Signed]]) -> None:
        """Cosignatures on the bundle's own checkpoint, and on those that were given."""
        notes = [("the checkpoint that was given", *one) for one in walk.anchors]
        own = read(self.folder / "checkpoint", NOTE_BYTES_MAX).decode()
        known = {tuple(key.split("+")[:2]) for key in (*by_witness, *dict(walk.keys).values())}
        for what, size, note in [*notes, ("checkpoint", walk.cutoff, own)]:
            with _reading(what):
                for key, found in by_witness.items():
                    if at := _cosigned_at(note, key):
                        found.append(Signed(size, at, _name(key), False))
                self.warnings += [
                    f"{what} has a signature of {name!a}, which was not checked; "
                    "--witness-key checks it"
                    for name, raw in _signatures(note)
                    if (name, raw[:4].hex()) not in known
                ]

    def _time_faults(self, found: list[Signed]) -> Iterator[tuple[Failed, bool]]:
        """Times never go back, so the two records beside a checkpoint speak for all."""
        edges = sorted({*self._first.values(), *self._last.values()})
        for size, at, who, is_recorded in found:
            after = bisect_right(edges, size, key=lambda edge: edge[0])
            for seq, text in edges[max(after - 1, 0) : after + 1]:
                own = _time(seq, text)
                if seq <= size and own - at > self.need.skew:
                    fault = f"is dated {_shown(own)}, but {who!a} had signed for it by {_shown(at)}"
                    yield Failed(f"event {seq} {fault}", seq), True
                elif seq > size and at - own > self.need.skew:
                    fault = (
                        f"dated {_shown(own)}, but {who!a} saw the log without it at {_shown(at)}"
                    )
                    yield Failed(f"event {seq} is back-dated: it is {fault}", seq), is_recorded

    def _coverage(self, kind: str, found: list[Signed]) -> Coverage:
        ordered, wait = sorted(found), timedelta()
        for seq, text in self._work.values():
            if (index := bisect_left(ordered, seq, key=lambda one: one.size)) < len(ordered):
                wait = max(wait, ordered[index].at - _time(seq, text))
        last = next(one for one in ordered if one.size == ordered[-1].size)
        return Coverage(
            kind=kind,
            who=last.who,
            events=last.size,
            existed_by=_shown(last.at),
            longest_wait_seconds=int(wait.total_seconds()),
        )


def _anchor_type(fields: dict[str, Any]) -> str | None:
    kind = str(fields.get("type"))
    return kind if kind.startswith("anchor.") and fields["capture"] == "enforced" else None


def _time(seq: int, text: str) -> datetime:
    with _reading(f"event {seq}", seq):
        return datetime.fromisoformat(text).astimezone(UTC)


def _shown(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


class Tree:
    """Grows from left to right, and notes its root at each of the sizes asked for."""

    def __init__(self, sizes: set[int]) -> None:
        self.size, self.sizes = 0, sizes
        self.roots: dict[int, bytes] = {}
        self._peaks: list[tuple[int, bytes]] = []

    def add(self, count: int, digest: bytes) -> None:
        self.size += count
        while self._peaks and self._peaks[-1][0] == count:
            count, digest = 2 * count, _sha256(b"\1" + self._peaks.pop()[1] + digest)
        self._peaks.append((count, digest))
        if self.size in self.sizes:
            self.roots[self.size] = self.root()

    def root(self) -> bytes:
        top = self._peaks[-1][1]
        for _, peak in reversed(self._peaks[:-1]):
            top = _sha256(b"\1" + peak + top)
        return top


def _among(seqs: Iterable[int], ranges: list[tuple[int, int]]) -> Iterator[tuple[int, bool]]:
    """Whether each of the rising seqs is in one of the ranges."""
    ahead, reach = sorted(ranges, reverse=True), 0
    for seq in seqs:
        while ahead and ahead[-1][0] <= seq:
            reach = max(reach, ahead.pop()[1])
        yield seq, seq <= reach


def key_text(text: str, kind: int = 1) -> str:
    """A log's key is of kind 1, and a witness's of kind 4."""
    name, key_id, encoded = text.split("+", 2)
    raw = b64decode(encoded, validate=True)
    is_key = len(raw) == 33 and raw[0] == kind and name.isprintable()
    _require(is_key and _sha256(f"{name}\n".encode() + raw)[:4].hex() == key_id, "it is no key")
    return text


def _check_signature(note: str, key: str) -> list[str]:
    """The lines of a note's text, if the key signed it."""
    name, key_id, encoded = key.split("+", 2)
    text, _, block = note.rpartition("\n\n")
    for line in block.split("\n"):
        if line.startswith(f"— {name} "):
            raw = b64decode(line.split(" ")[2], validate=True)
            if raw[:4].hex() == key_id:
                public = Ed25519PublicKey.from_public_bytes(b64decode(encoded)[1:])
                public.verify(raw[4:], f"{text}\n".encode())
                return text.split("\n")
    raise Failed(f"it is not signed by the key {name}+{key_id}")


def _cosigned_at(note: str, key: str) -> datetime | None:
    name, key_id, encoded = key.split("+", 2)
    public, times = Ed25519PublicKey.from_public_bytes(b64decode(encoded)[1:]), []
    for signer, raw in _signatures(note):
        if (signer, raw[:4].hex()) == (name, key_id):
            seconds, text = int.from_bytes(raw[4:12]), note.rpartition("\n\n")[0]
            try:
                public.verify(raw[12:], f"cosignature/v1\ntime {seconds}\n{text}\n".encode())
            except InvalidSignature:
                raise Failed(f"the cosignature of {name} does not hold") from None
            times.append(datetime.fromtimestamp(seconds, UTC))
    return min(times, default=None)


def _signatures(note: str) -> Iterator[tuple[str, bytes]]:
    for line in note.rpartition("\n\n")[2].splitlines():
        _, name, encoded = line.split()
        yield name, b64decode(encoded, validate=True)


def _name(key: str) -> str:
    return key.partition("+")[0]


def read(path: Path, limit: int) -> bytes:
    with _opened(path) as file:
        whole = file.read(limit + 1)
    _require(len(whole) <= limit, f"it is over the limit of {limit:,} bytes")
    return whole


def _lines(path: Path, limit: int) -> Iterator[bytes]:
    with _opened(path) as file:
        while line := file.readline(limit):
            _require(line.endswith(b"\n"), "a line is cut short, or too long")
            yield line[:-1]


def _opened(path: Path) -> BufferedReader:
    _require(not path.is_symlink(), "it is a link")
    _require(path.is_file(), "it is missing, or is no plain file")
    return path.open("rb")


def _sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


@contextmanager
def _reading(what: str, seq: int | None = None) -> Iterator[None]:
    """Nothing in a bundle is taken to be well formed."""
    try:
        yield
    except Failed as failure:
        raise Failed(f"{what}: {failure}", seq) from None
    except InvalidSignature:
        raise Failed(f"{what}: its signature does not match its text", seq) from None
    except OSError as error:
        raise Failed(f"{what}: {error.strerror}", seq) from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise Failed(f"{what}: it is malformed", seq) from None


def _keys(given: str, kind: int) -> list[str]:
    is_file = os.path.exists(given)  # noqa: PTH110 (never raises)
    words = (Path(given).read_text("utf-8-sig") if is_file else given).split()
    return [key_text(word, kind) for word in words]


def main() -> int:
    parser = argparse.ArgumentParser(description="Verify an evidence bundle.")
    parser.add_argument("bundle", nargs="?", type=Path, default=Path(__file__).parent)
    parser.add_argument("--key", default="", help="the key that you trust, or a file holding it")
    parser.add_argument("--checkpoint", action="append", default=[], type=Path, metavar="FILE")
    parser.add_argument(
        "--witness-key", action="append", default=[], help="one who must have cosigned, or its file"
    )
    parser.add_argument("--clock-skew", default=300, type=int, metavar="SECONDS")
    given = parser.parse_args()
    try:
        with _reading("--key"):
            keys = _keys(given.key, 1)
        with _reading("--witness-key"):
            witnesses = [key for one in given.witness_key for key in _keys(one, 4)]
            _require(len(witnesses) >= len(given.witness_key), "it is empty")
        with _reading("--clock-skew"):
            need = Required(witnesses, timedelta(seconds=given.clock_skew))
        with _reading("--checkpoint"):
            anchors = [path.read_text("utf-8-sig").strip() for path in given.checkpoint]
        _require(given.bundle.is_dir(), f"{given.bundle} is not a folder")
    except Failed as failure:
        parser.error(str(failure))
    try:
        verified = verify(given.bundle, keys, anchors, need)
    except Failed as failure:
        print(f"FAILED: {failure}")
        return 1
    if verified is None:
        parser.error(NO_KEY)
    print(verified.text())
    return 0


if __name__ == "__main__":
    sys.exit(main())
