"""Finding keys, tokens and passwords in text, and masking them.

The text may be JSON, or JSON inside JSON, so every pattern allows for escaped quotes and line ends.
The patterns are our own. `detect-secrets` lacks today's Anthropic, Google and fine-grained GitHub
keys, and its entropy tests take hashes and ids for secrets, which agents' logs are full of.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from hashlib import sha256
from typing import Any, NamedTuple


class Secret(NamedTuple):
    kind: str
    start: int
    end: int
    fingerprint: str
    """The same wherever the secret appears, however it is escaped."""


class _Rule(NamedTuple):
    kind: str
    start: str
    rest: str
    """A group named `value` is the secret. With none, the whole match is."""
    accepts: Callable[[str], bool]


_PLACEHOLDER = re.compile(
    r"example|sample|dummy|fake|placeholder|change.?me|redacted|masked|your|x{5}|0{8}|"
    r"1234567|abcdefg|(?:^|[_-])(?:here|not|my|mock|invalid)(?:[_-]|$)",
    re.IGNORECASE,
)
_STAND_IN = re.compile(
    r"pass(?:word|wd)?\d*|pwd?|p|secret|token|user|test\w*|postgres|root|admin|guest|foo|bar|"
    r"redis|mysql|mongo|rabbit(?:mq)?|minio(?:admin)?|\w+_(?:pw|pass)|"
    r"x-oauth-basic|[A-Z_]+|[$%<{\[*.].*|.*(?:\.\.\.|\*\*\*|\$\{|\{\{).*|(?i:\w*password\w*)"
)
# A member of an object, a line of grep's output, and an address on a blockchain.
_NO_VALUE = re.compile(
    r"[a-z_]+\d*[a-z_]*(?:\.[a-z_]+(?:[A-Z][a-z]*\d*)*)+|\d+:.*|0x[0-9a-fA-F]{40}"
)
# From the first of a run of backslashes only, or each of them would read the rest.
_LINE_END = re.compile(r"(?<!\\)\\++[nr]|\s")
_ONLY_LINE_ENDS = re.compile(r"(?:\\+[nr]|[\n\r])+")
# Some writers of JSON escape a slash.
_BASE64 = r"(?:[A-Za-z0-9+/]|\\{1,8}+/)"
# A mask, an escape and a JSON number are passed over.
_BASE64_RUN = re.compile(
    r"MASKED_[A-Z_]+_[0-9a-f]{16}|\\+(?:u\w{4}|.)|[\de+]++(?![A-Za-z/=]|\\++/)|"
    rf"({_BASE64}++=*)"
)
_FOOTER = re.compile(r"-END [A-Z0-9 ]{0,20}\Z")


def _is_issued(value: str) -> bool:
    """For a value whose prefix already says what it is."""
    return len(set(value)) >= 10 and not _PLACEHOLDER.search(value)


def _is_random(value: str) -> bool:
    """Unlike a name or a path, it goes back and forth between letters and digits, or cases."""
    turns = len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z](?![a-z]{2})", value))
    is_name = value[0] in "/." or value.lower().endswith(("key", "token", "secret"))
    is_mixed = turns >= max(3, len(value) // 10)
    return _is_issued(value) and is_mixed and not is_name and not _NO_VALUE.fullmatch(value)


def _is_password(value: str) -> bool:
    return len(value) >= 4 and not _STAND_IN.fullmatch(value) and not _PLACEHOLDER.search(value)


def _is_chosen(value: str) -> bool:
    """After `password =` stands code more often than a password, and code has few digits."""
    is_mixed = bool(re.search(r"\d", value) and re.search("[A-Za-z]", value))
    return _is_password(value) and is_mixed and not _NO_VALUE.fullmatch(value)


def _has_key_line(body: str) -> bool:
    """Code that only names a key's header is often followed by a long name, path or hash."""
    return any(
        len(set(line)) >= 12 and all(re.search(one, line) for one in ("[a-z]", "[A-Z]", r"\d"))
        for line in re.findall(f"{_BASE64}{{40,}}+", body)
    )


_KEY = r"[\w-]"
_IN_KEY = "(?!(?:PRIVATE KEY(?: BLOCK)?)?-----)"
# Line numbers, a file's name, comment signs or the quotes of source code, but no next JSON member.
_BETWEEN_LINES = rf"""(?:{_IN_KEY}(?!(?<!\\)":)[\s\S]){{0,200}}?"""
_KEY_LINES = rf"(?:{_BASE64}|_){{40}}+(?:{_IN_KEY}[\w\s+/=:,→\\-])*+"
_QUOTE = r"""(?:\\*["'])?"""
_IS = f"{_QUOTE} {{0,20}}+(?::=|=>|[=:]) {{0,20}}+{_QUOTE}"
_LATER = r"(?:(?!{0})[^|;&\n]){{0,300}}?(?<= )"
_OPAQUE = r"(?P<value>[\w+/~-][\w+/.~-]{15,}+=*+)(?![(\[])"
_PASSWORD = r"""(?P<value>[^\s"'\\`,;()<>\[\]]{8,200}+)(?![(\[])"""
_ISSUED = {
    "github_token": ("gh[pousr]_|github_pat_", r"\w{36,}+"),
    "gitlab_token": ("gl(?:pat|dt|rt|ptt)-", r"[\w-]{20,}+(?:\.\w++)*+"),
    "aws_access_key": ("AKIA|ASIA", r"[A-Z0-9]{16}\b"),
    "anthropic_key": ("sk-ant-", rf"{_KEY}{{32,}}+"),
    "openai_key": ("sk-", rf"(?:(?:proj|svcacct|admin)-{_KEY}{{32,}}+|[A-Za-z0-9]{{32,}}+)"),
    "openrouter_key": ("sk-or-v1-", r"[0-9a-f]{64}"),
    "google_key": ("AIza", rf"{_KEY}{{35}}(?!{_KEY})"),
    "google_token": (r"ya29\.|GOCSPX-", rf"{_KEY}{{28}}[\w.-]*+"),
    "slack_token": ("xox[abeprs]-|xapp-", r"\d[\w-]{20,}+"),
    "slack_webhook": (r"hooks\.slack\.com/services/", r"T\w++/B\w++/\w{20,}+"),
    "stripe_key": ("[sr]k_live_|sk_test_|whsec_", r"[A-Za-z0-9]{20,}+"),
    "npm_token": ("npm_", r"[A-Za-z0-9]{36}\b"),
    "pypi_token": ("pypi-AgE", rf"{_KEY}{{50,}}+"),
    "huggingface_token": ("hf_", r"[A-Za-z0-9]{34,40}\b"),
    "groq_key": ("gsk_", r"[A-Za-z0-9]{48,}+"),
    "xai_key": ("xai-", r"[A-Za-z0-9]{60,}+"),
    "linear_key": ("lin_api_", r"[A-Za-z0-9]{40}"),
    "discord_webhook": (r"discord(?:app)?\.com/api/webhooks/", rf"\d++/{_KEY}{{60,}}+"),
    "telegram_token": (":AA", rf"(?<=\d{{8}}:AA)(?P<value>{_KEY}{{32,33}})(?!{_KEY})"),
    "sendgrid_key": (r"SG\.", rf"{_KEY}{{22}}\.{_KEY}{{43}}"),
    "digitalocean_token": ("do[opr]_v1_", r"[0-9a-f]{64}"),
    "docker_token": ("dckr_pat_", rf"{_KEY}{{27,}}+"),
    "vault_token": (r"hv[sb]\.", rf"{_KEY}{{24,}}+"),
    "age_key": ("AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
    "ledger_key": (r"PRIVATE\+KEY\+", r"[^\s+]{1,200}\+[0-9a-f]{8}\+[\w+/]{44}"),
    "jwt": ("eyJ", rf"{_KEY}{{10,999}}+\.eyJ{_KEY}{{10,9999}}+\.{_KEY}{{20,}}+"),
}
_RULES = (
    _Rule(
        "private_key",
        "PRIVATE KEY(?: BLOCK)?-----",
        f"(?P<value>(?:{_BETWEEN_LINES}{_KEY_LINES})++(?:{_BETWEEN_LINES}(?=-----END))?)",
        _has_key_line,
    ),
    *(_Rule(kind, start, rest, _is_issued) for kind, (start, rest) in _ISSUED.items()),
    _Rule(
        "url_password",
        "://",
        r"""[^\s"'\\/:@]{0,100}+:(?P<value>[^\s"'\\/@]{1,200}+)@\w""",
        _is_password,
    ),
    _Rule(
        "url_password", "https://", r"(?P<value>\w{20,200}+):?(?:x-oauth-basic)?@github", _is_random
    ),
    _Rule("bearer_token", "(?i:bearer) |Basic |: [Tt]oken ", _OPAQUE, _is_random),
    _Rule(
        "bearer_token", "(?i:authorization)", rf"{_IS}(?:[A-Za-z-]{{2,12}} )?{_OPAQUE}", _is_random
    ),
    _Rule(
        "session_cookie",
        "[Cc]ookie: ",
        rf"[\w.-]{{0,30}}(?i:sess|sid|auth)[\w.-]{{0,30}}={_OPAQUE}",
        _is_random,
    ),
    _Rule("aws_secret_key", "(?i:secret_?access_?key)", rf"(?:{_IS}| ){_OPAQUE}", _is_random),
    _Rule(
        "api_key",
        "(?i:api[_-]?key|(?:secret|account|private|auth|access)[_-]?key(?:_base)?|secret|token)",
        # A page's cursor and a form's nonce open nothing.
        r"(?<!(?i:page|next|csrf|xsrf|sync).{5})(?<!(?i:page|next|csrf|xsrf|sync).{6})"
        r"(?<!(?i:tion|ency).{5})(?<!(?i:tion|ency).{6})(?<!(?i:publickeytoken))"
        rf"{_IS}{_OPAQUE}",
        _is_random,
    ),
    _Rule("api_key", "--(?:api-key|(?:auth-|access-)?token) ", rf"{_QUOTE}{_OPAQUE}", _is_random),
    _Rule(
        "password",
        "curl ",
        rf"{_LATER.format('curl ')}(?:-u|--user) {_QUOTE}[\w.@-]++:{_PASSWORD}",
        _is_password,
    ),
    _Rule(
        "api_key",
        "curl ",
        rf"{_LATER.format('curl ')}(?:-u|--user) {_QUOTE}{_OPAQUE}:(?![\w$])",
        _is_random,
    ),
    # Elsewhere, `key` in a URL is as often the name of a thing.
    _Rule(
        "api_key", "curl ", rf"{_LATER.format('curl ')}\S{{0,300}}?[?&]key={_OPAQUE}", _is_random
    ),
    _Rule("password", "mysql", rf"{_LATER.format('mysql')}-p{_QUOTE}{_PASSWORD}", _is_chosen),
    _Rule(
        "password",
        "docker login ",
        rf"{_LATER.format('docker ')}-p {_QUOTE}{_PASSWORD}",
        _is_chosen,
    ),
    _Rule("password", "--password |sshpass -p ", _QUOTE + _PASSWORD, _is_chosen),
    _Rule("password", "(?i:passw(?:or)?d)|_PASS", _IS + _PASSWORD, _is_chosen),
)

# Text that this does not match holds no secret. RE2 reads it too, for sifting in bulk.
HINT = "|".join(rule.start for rule in _RULES)
ISSUED_KINDS = frozenset(_ISSUED)
# People choose these, so they can be guessed.
CHOSEN_KINDS = frozenset({"password", "url_password"})


def find_secrets(text: str) -> list[Secret]:
    """In order of position. Where rules overlap, the more specific one names the kind."""
    found, taken = list[Secret](), bytearray(len(text))
    for one in _candidates(text):
        if taken.find(1, one.start, one.end) < 0:
            taken[one.start : one.end] = b"\1" * (one.end - one.start)
            found.append(one)
    return sorted(found, key=lambda one: one.start)


def fingerprint(value: str) -> str:
    """The prefix keeps it out of the published tables of passwords' hashes."""
    text = "ledger secret\n" + _LINE_END.sub("", value)
    return sha256(text.encode(errors="replace")).hexdigest()[:16]


def mask_secrets(text: str) -> str:
    """A shell command keeps its words."""
    parts, done = [], 0
    for one in find_secrets(text):
        is_key = one.kind == "private_key"
        for start, end in key_lines(text, one) if is_key else [(one.start, one.end)]:
            parts += [text[done:start], f"MASKED_{one.kind.upper()}"]
            done = end
    return "".join([*parts, text[done:]])


def key_lines(text: str, key: Secret) -> list[tuple[int, int]]:
    """Where each block of a private key's base64 is. Anything at all may stand between them."""
    runs = [one for one in _BASE64_RUN.finditer(text, key.start, key.end) if one[1]]
    blocks: list[tuple[int, int]] = []
    for run in runs:
        line, (start, end) = run[1], run.span()
        is_mixed = line not in (line.lower(), line.upper())
        is_next = bool(blocks and _ONLY_LINE_ENDS.fullmatch(text, blocks[-1][1], start))
        is_last = run is runs[-1] and (is_mixed or line.endswith("="))
        if is_last or len(line) >= 40 or (is_mixed and len(line) >= 16):
            blocks.append((blocks.pop()[0] if is_next else start, end))
    return blocks


def masked(value: Any, name: str = "") -> Any:
    """A JSON value with its secrets masked. A member's name can be what gives one away."""
    if isinstance(value, dict):
        return {mask_secrets(key): masked(one, key) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [masked(one) for one in value]
    if not isinstance(value, str):
        return value
    label = f"{mask_secrets(name)}: "
    return mask_secrets(label + value).removeprefix(label)


def _candidates(text: str) -> Iterator[Secret]:
    lower = text.lower()
    # Searching for plain words is far quicker, and spares a hook compiling most of the patterns.
    for rule in dict.fromkeys(rule for word, rule in _words() if word in lower):
        pattern = _compiled(rule)
        group = "value" if "value" in pattern.groupindex else 0
        for match in pattern.finditer(text):
            # A last backslash belongs to the escape that follows.
            start, value = match.start(group), match[group].rstrip("\\.")
            if rule.kind == "private_key":
                # What follows a key's last line is no key.
                if not _FOOTER.search(text, max(0, match.start() - 25), match.start()):
                    yield from _between_tokens(rule, value, start)
            elif (group or _starts_a_word(text, start)) and rule.accepts(value):
                yield Secret(rule.kind, start, start + len(value), fingerprint(value))


def _between_tokens(rule: _Rule, body: str, at: int) -> Iterator[Secret]:
    """A token or password that follows a key is a secret of its own, and no line of the key."""
    tokens = find_secrets(body)
    edges = [0, *(edge for one in tokens for edge in (one.start, one.end)), len(body)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if rule.accepts(part := body[start:end]):
            yield Secret(rule.kind, at + start, at + end, fingerprint(part))


def _starts_a_word(text: str, at: int) -> bool:
    before = text[max(0, at - 6) : at]
    return not before[-1:].isalnum() or bool(re.search(r"(\\[nrt]|%\w\w|\\u\w{4})$", before))


@cache
def _compiled(rule: _Rule) -> re.Pattern[str]:
    return re.compile(f"(?:{rule.start}){rule.rest}", re.ASCII)


@cache
def _words() -> list[tuple[str, _Rule]]:
    """For each way in which a rule can start, the longest plain text in it."""
    words = []
    for rule in _RULES:
        plain = re.sub(r"\(\?:[^)]*\)\??|\[[^]]*\]\??|[^(]\?", "*", rule.start)
        for way in re.sub(r"\(\?i:|[)\\]", "", plain).lower().split("|"):
            words.append((max(way.split("*"), key=len), rule))
    return words
