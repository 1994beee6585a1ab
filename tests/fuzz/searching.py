"""Looking in recorded text: for secrets, for `--matching`, and for the console's search words."""

import json
import sqlite3
from contextlib import closing
from urllib.parse import quote

from ledger import BadInput
from ledger.classifier.redaction import masks_in, redacted
from ledger.classifier.secrets import masked
from ledger.rules.text_search import Search
from ledger.util import json_write
from projections.index import words
from tests.fuzz.target import Text

# In two parts, so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "Zq8Lw3Rt7Yv1Bn5Mk9Hd2Fs6Gj4Pc0XaE7uT"
LINE = TOKEN[4:].swapcase() * 2


class Secrets(Text):
    sources = ("ledger/classifier/secrets.py",)
    seed_file, quick = "secrets.txt", 60

    def read(self, text):
        beside = f"{text}\n{TOKEN}\n{text}"
        for fields in ({"result": [beside, {text: text}]}, {"args": {"command": beside}}):
            once = redacted(json_write.encode(fields))
            stored = json.loads(once)
            assert stored.pop("masked"), "it lists its masks"
            assert stored.keys() == fields.keys()
            assert TOKEN.encode() not in once
            assert TOKEN not in json.dumps(masked(fields))
            again = redacted(once)
            assert masks_in(stored) <= masks_in(json.loads(again))
            # In a command, what is left in clear depends on how the rest of it reads.
            # Masks are shorter than a key's lines, so they bring farther text within its reach.
            if "args" not in fields and "PRIVATE KEY" not in text:
                assert again == once, "masking again changes nothing"
        if "-----" not in (stray := text[:20]) and '":' not in stray:
            key = f"-----BEGIN PRIVATE KEY-----\n{LINE[::-1]}\n {stray} \n{LINE}\n"
            assert LINE.encode() not in redacted(json_write.encode({"result": key}))


class Matching(Text):
    """The first line is looked for, within the rest."""

    sources = ("ledger/rules/text_search.py",)
    quick = 200

    def read(self, text):
        wanted, _, around = text.partition("\n")
        try:
            search = Search.of([wanted])
        except BadInput:
            return False
        # An escape in what is typed stands for its character, and stored text has no NUL.
        if "\\" not in wanted and "\0" not in wanted:
            nested = json.dumps({"to": json.dumps(wanted)})
            for form in (wanted, nested, quote(wanted)):
                content = json_write.encode({"args": [around, f"{around}\n{form}\n"]})
                assert search.is_in(content), f"it is found as {form!r}"
                assert search.position(1, content).text_in(content) in search.texts
        assert not search.finds(search.removed_from(text))
        search.context(text)
        return True


class SearchWords(Text):
    sources = ("projections/index/words.py",)
    quick = 200

    def read(self, text):
        typed = text[:1000]
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE texts USING fts5(words)")
            db.executemany("INSERT INTO texts VALUES (?)", [[words.spaced(typed)], ["qqq"]])
            query = "SELECT rowid FROM texts WHERE texts MATCH ?"
            found = [row for (row,) in db.execute(query, [words.match(typed)])]
        assert 2 not in found or "q" in words.spaced(typed).lower(), "no word is an operator"
        if typed.isascii() and typed.isprintable() and words.phrases(typed):
            assert 1 in found, "a text finds itself"
        words.excerpt({"result": text}, typed)
