"""Small random changes to an input, as bytes, as words, or within its JSON."""

import ast
import json
import re
from functools import cache

from tests.importers.agent_logs import paths, replaced
from tests.shared import ROOT

ODD_TEXTS = (
    *("", " ", "\0", "\n", "\r", "\x85", "\u2028", "\ufeff", "\ud800", "\udcff", "\\ud800"),
    *(
        "İ",
        "ß",
        "²",
        "٣",
        "😀",
        "x" * 256,
        "x" * 400,
        "x" * 512,
        "x" * 513,
        "9" * 5000,
        "-0",
        "1e999",
        "NaN",
        "sNaN",
    ),
    *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59.999999-23:00", "0001-01-01", "9999-12-31"),
    *("{", "[[", "null", '{"a": NaN}', '"\\ud800"', "../..", "%s", "'"),
)
ODD_VALUES = (
    *(None, True, False, 0, -1, 2**31, 2**63, -(2**63) - 1, 2**64, 10**400, 1.5, 1e308, -0.0),
    *(float("nan"), float("inf"), [], {}, [None], [[]], [{}], {"": None}),
    *(json.loads("[" * depth + "]" * depth) for depth in (120, 124, 125, 126, 127)),
)
_WORD = re.compile(r"\w+|.", re.DOTALL)


@cache
def words_in(*patterns):
    """The short texts in our own source, which are the keys and values that it looks for."""
    files = (path for pattern in patterns for path in ROOT.glob(pattern))
    nodes = (node for path in files for node in ast.walk(ast.parse(path.read_text())))
    texts = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    words = {word for text in texts if not text.endswith(".") for word in text.split()}
    return sorted({text for text in texts | words if 0 < len(text) < 60})


def mutate_bytes(data, random):
    start = random.randint(0, len(data))
    end = start + random.choice((0, 1, 1, 4, 40))
    piece = data[start:end]
    flipped = bytes(byte ^ 1 << random.randrange(8) for byte in piece[:1]) + piece[1:]
    new = random.choice((b"", piece * 2, flipped, random.randbytes(1), b"\n", b"\r\n", b" "))
    return data[:start] + new + (data[end:] if random.random() < 0.95 else b"")


def mutate_text(text, random, words):
    parts = _WORD.findall(text)
    start, other = random.randint(0, len(parts)), random.randint(0, len(parts))
    word = random.choice(words if random.random() < 0.85 else ODD_TEXTS)
    copied = "".join(parts[other : other + random.randint(1, 8)])
    new = random.choice((word, word, f" {word} ", "", copied, copied * random.choice((2, 40))))
    parts[start : start + random.choice((0, 0, 1, 1, 3))] = [new]
    return "".join(parts)


def mutate_words(data, random, words):
    text = mutate_text(data.decode(errors="surrogateescape"), random, words)
    return text.encode(errors="surrogatepass")


def mutate_json_lines(data, random, words):
    """The result is JSON too, so that it gets past the parser."""
    try:
        records = [json.loads(line) for line in data.splitlines()]
        records = mutate_value(records, random, words)
        return "".join(json.dumps(record) + "\n" for record in records).encode()
    except (ValueError, RecursionError):
        return mutate_words(data, random, words)


def mutate_value(whole, random, words):
    """A copy of a list or an object, with one thing in it changed."""
    # What lies deep within an odd value would take most of the changes.
    places = [path for path in paths(whole) if 0 < len(path) < 16]
    if not places:
        return whole
    place = random.choice(places)
    old, holder = _at(whole, place), _at(whole, place[:-1])
    other, word = _at(whole, random.choice(places)), random.choice(words)
    if random.random() < 0.35:
        return replaced(whole, place[:-1], _rearranged(holder, place[-1], word, other, random))
    if isinstance(old, str) and random.random() < 0.4:
        return replaced(whole, place, _within_text(old, random, words))
    odd = (random.choice(ODD_VALUES), random.choice(ODD_TEXTS))
    new = random.choice((*odd, *odd, word, other, [old], {word: old}, json.dumps(old)))
    return replaced(whole, place, new)


def _at(value, path):
    for key in path:
        value = value[key]
    return value


def _rearranged(holder, key, word, other, random):
    copy = holder.copy()
    member = copy.pop(key) if random.random() < 0.5 else copy[key]
    added = random.choice((member, member, other, random.choice(ODD_VALUES + ODD_TEXTS)))
    if random.random() < 0.3:
        return copy
    if isinstance(copy, dict):
        return copy | {word: added}
    copy.insert(random.randint(0, len(copy)), added)
    return copy


def _within_text(text, random, words):
    """Logs hold JSON as text, too."""
    if text.startswith("{") and "\n" not in text:
        return mutate_json_lines(text.encode(errors="replace"), random, words).decode("latin-1")
    return mutate_text(text, random, words)
