"""Verify an evidence bundle. It needs Python 3.11 and `cryptography`, and it only reads.

    python3 verify.py BUNDLE --key VKEY [--checkpoint FILE]

Get the key, and any checkpoint, by another route than the bundle. Exit 0: it holds. 1: it does
not. 2: bad usage, or no key. The tree is RFC 6962's; notes and checkpoints are C2SP's.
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
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

HEADER = "ledger evidence bundle 1"
NOTE_BYTES_MAX, RECORD_BYTES_MAX, CONTENT_BYTES_MAX = 2**20, 9 * 2**20, 257 * 2**20
NO_KEY = (
    "the bundle agrees with itself, but anyone can make one that does. Give --key: the ledger's "
    "verifier key, which must reach you by another route than the bundle"
)
_CONTENT = re.compile(rb'\{"seq":(\d{1,18}),"salt":"([0-9a-f]{32})","content":')


class Failed(Exception):
    def __init__(self, message: str, seq: int | None = None) -> None:
        super().__init__(message)
        self.seq = seq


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

    def text(self) -> str:
        span = f"events {self.first_seq:,} to {self.last_seq:,}" if self.events else "no event"
        lines = [
            f"OK: the bundle holds {span} of a signed log of {self.cutoff_seq:,}, with no gap, "
            f"and {self.context:,} more as context.",
            f"Content:  {self.content:,} as recorded, {self.erased:,} erased by a recorded "
            f"erasure, {self.withheld:,} withheld",
            f"Key:      {self.key}",
            f"Manifest: {self.manifest_sha256}",
            f"Note: a checkpoint from outside covers the first {self.anchored:,} events."
            if self.anchored
            else "Note: unanchored: no checkpoint from outside was given, so a rewrite by someone "
            "with the signing key would not show.",
        ]
        if self.events + self.context < self.cutoff_seq:
            lines.append("Note: that the period has no other events is the exporter's word.")
        return "\n".join(lines)


def verify(folder: Path, keys: Sequence[str], anchors: Sequence[str]) -> BundleVerification | None:
    """Raises `Failed`. With no key there is nothing to vouch for, and the answer is None."""
    note = _check_files(folder)
    walk = Walk(folder, anchors)
    for _ in walk:
        pass
    with _reading("manifest"):
        _check_signature(note, walk.keys[-1][1])
    if not keys:
        return None
    # Each key of the chain endorsed the next, and the last one signed the manifest.
    if not set(keys) & {key for _, key in walk.keys}:
        raise Failed(f"the key given is not this bundle's, which is {walk.keys[-1][1]!a}")
    events = walk.last - walk.first + 1
    return BundleVerification(
        *(events, walk.first, walk.last, walk.records - events, walk.tree.size, walk.anchored),
        *(len(walk.present), len(walk.erased), len(walk.absent) - len(walk.erased)),
        *(walk.keys[-1][1], _sha256(note.encode()).hex()),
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

    def __init__(self, folder: Path, anchors: Sequence[str] = ()) -> None:
        self.folder = folder
        with _reading("bundle.json"):
            self.cover = json.loads(read(folder / "bundle.json", NOTE_BYTES_MAX))
            self.first, self.last = int(self.cover["first_seq"]), int(self.cover["last_seq"])
            self.cutoff = int(self.cover["cutoff_seq"])
            self.with_content = self.cover["with_content"] is True
            _require(0 < self.first <= self.last + 1 <= self.cutoff + 1, "its range is no range")
        with _reading("the checkpoint that was given"):
            self.anchors = [(int(note.split("\n")[1]), note) for note in anchors]
        self.anchored = max((size for size, _ in self.anchors), default=0)
        self.tree = Tree({self.cutoff, *(size for size, _ in self.anchors)})
        self.keys: list[tuple[int, str]] = []
        self.erasures: list[tuple[int, int]] = []
        self.present, self.absent, self.erased = array("q"), array("q"), array("q")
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
            body = None
            if held and held[0] == seq:
                _, salt, body = held
                if _sha256(salt + body).hex() != fields.get("content_digest"):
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
                fields = json.loads(line)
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
                yield int(found[1]), bytes.fromhex(found[2].decode()), line[found.end() : -1]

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
            self._meet(self.cutoff, read(self.folder / "checkpoint", NOTE_BYTES_MAX).decode())
        for size, note in self.anchors:
            with _reading("the checkpoint that was given"):
                _require(
                    size <= self.cutoff,
                    f"it has {size} events, and the bundle's log only {self.cutoff}. A bundle "
                    "can be held only to a checkpoint from before it was made",
                )
                self._meet(size, note)

    def _meet(self, size: int, note: str) -> None:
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


class Tree:
    """Grows from left to right, and notes its root at each of the sizes asked for."""

    def __init__(self, sizes: set[int]) -> None:
        self.size, self._sizes = 0, sizes
        self.roots: dict[int, bytes] = {}
        self._peaks: list[tuple[int, bytes]] = []

    def add(self, count: int, digest: bytes) -> None:
        self.size += count
        while self._peaks and self._peaks[-1][0] == count:
            count, digest = 2 * count, _sha256(b"\1" + self._peaks.pop()[1] + digest)
        self._peaks.append((count, digest))
        if self.size in self._sizes:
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


def key_text(text: str) -> str:
    name, key_id, encoded = text.split("+", 2)
    raw = b64decode(encoded, validate=True)
    is_key = len(raw) == 33 and raw[0] == 1 and name.isprintable()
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


def main() -> int:
    parser = argparse.ArgumentParser(description="Verify an evidence bundle.")
    parser.add_argument("bundle", nargs="?", type=Path, default=Path(__file__).parent)
    parser.add_argument("--key", default="", help="the key that you trust, or a file holding it")
    parser.add_argument("--checkpoint", action="append", default=[], type=Path, metavar="FILE")
    given = parser.parse_args()
    try:
        with _reading("--key"):
            is_file = os.path.exists(given.key)  # noqa: PTH110 (never raises)
            keys = (Path(given.key).read_text("utf-8") if is_file else given.key).split()
            keys = list(map(key_text, keys))
        with _reading("--checkpoint"):
            anchors = [path.read_text("utf-8").strip() for path in given.checkpoint]
        _require(given.bundle.is_dir(), f"{given.bundle} is not a folder")
    except Failed as failure:
        parser.error(str(failure))
    try:
        verified = verify(given.bundle, keys, anchors)
    except Failed as failure:
        print(f"FAILED: {failure}")
        return 1
    if verified is None:
        parser.error(NO_KEY)
    print(verified.text())
    return 0


if __name__ == "__main__":
    sys.exit(main())
