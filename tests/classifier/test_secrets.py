import json
import re
import string
import uuid
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.classifier.secrets import HINT, find_secrets, mask_secrets, masked
from tests.agent_sessions import TOKEN, noise

PEM = "\n".join(noise(64, n) for n in range(5))
SECRETS = [
    ("github_token", "git clone https://{}@github.com/a/b", TOKEN),
    ("github_token", "{}", f"github_pat_{noise(22)}_{noise(59)}"),
    ("aws_access_key", "id={}", "AKIA" + noise(16, 1, string.ascii_uppercase + "234567")),
    ("aws_secret_key", "aws_secret_access_key = {}", noise(40)),
    ("anthropic_key", "export ANTHROPIC_API_KEY='{}'", f"sk-ant-api03-{noise(93)}AA"),
    ("openai_key", 'client = OpenAI(api_key="{}")', f"sk-proj-{noise(80)}"),
    ("google_key", "https://maps.example/?key={}&z=1", f"AIza{noise(35)}"),
    ("slack_token", "{}.", f"xoxb-8231904471-{noise(24)}"),
    ("jwt", "cookie: {}", f"eyJ{noise(30)}.eyJ{noise(60)}.{noise(43)}"),
    ("url_password", "psql postgres://app:{}@db.internal/shop", "Tr0ub4dor3"),
    ("bearer_token", 'curl -H "Authorization: Bearer {}" https://api.example', noise(32)),
    ("api_key", "SERVICE_API_KEY={}", noise(32, 2, "0123456789abcdef")),
    ("api_key", "vercel deploy --token {} --prod", noise(24)),
    ("password", "DB_PASSWORD={}", "hunter2hunter"),
    ("password", "curl -s -u ada:{} https://ci.example", "correct-horse"),
    ("password", "docker login --password {} registry.example", "w1nterIsHere"),
    ("groq_key", "GROQ={}", f"gsk_{noise(52)}"),
    ("xai_key", "{}", f"xai-{noise(80)}"),
    ("linear_key", "{}", f"lin_api_{noise(40)}"),
    ("discord_webhook", "https://discord.com/api/webhooks/920048718306699767/{}", noise(68)),
    ("telegram_token", "https://api.telegram.org/bot7884370374:AA{}/getMe", noise(33)),
    ("url_password", "git clone https://{}@github.com/a/b", noise(40, 3, "0123456789abcdef")),
    ("bearer_token", 'curl -H "authorization: BEARER {}"', noise(40)),
    ("bearer_token", 'curl -H "Authorization: {}"', noise(40)),
    ("bearer_token", 'curl -H "Authorization: ApiKey {}"', noise(40)),
    ("session_cookie", 'curl -H "Cookie: session_id={}"', noise(48)),
    ("api_key", 'curl -H "X-Auth-Key: {}"', noise(37)),
    ("api_key", 'curl -s "https://api.example/a?q=1&key={}"', noise(32)),
    ("api_key", "curl -u {}: https://api.example", noise(32)),
    ("api_key", "SECRET_KEY_BASE={}", noise(64)),
    ("api_key", 'api_key    = "{}"', noise(32)),
    ("password", "DB_PASS={} make", "w1nterIsHere"),
    ("password", "mysql -u root -p{} shop", "w1nterIsHere"),
    ("password", "docker login -u ada -p {}", "w1nterIsHere"),
    ("private_key", "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", PEM),
]
HARMLESS = [
    f"commit {sha256(b'a').hexdigest()[:40]}",
    f"sha256:{sha256(b'b').hexdigest()}",
    f"session {uuid.UUID(int=7 << 100)} toolu_01{noise(22)}",
    f'"integrity": "sha512-{noise(86)}=="',
    "AKIAIOSFODNN7EXAMPLE",
    "ghp_" + "x" * 36,
    'curl -H "Authorization: Bearer $GITHUB_TOKEN" -u "$USER:$PASSWORD"',
    "api_key = 'your-api-key-goes-here'",
    "postgres://user:password@localhost/db postgres://u:${PGPASSWORD}@db",
    "password = getpass.getpass()  token = tokenizer.next_token_or_raise",
    "def load(private_key: ed25519.Ed25519PrivateKey)",
    f'"nextPageToken": "{noise(40)}"',
    'if "-----BEGIN PRIVATE KEY-----" in text: load_the_private_key_from_its_pem_encoded_text()',
    "if line == '-----BEGIN RSA PRIVATE KEY-----':",
    "const password = bcrypt2.hash; token = base64url.encodeV2String",
    "PublicKeyToken=b09ee33b8cc952e1",
    f"token: 0x{sha256(b'c').hexdigest()[:40]} idempotency_token={noise(22)}",
    "redis://default:redis@redis:6379 amqp://rabbit:rabbit@mq mysql://app:app_pw@db/app",
    "/etc/passwd:12:root:x:0:0:root src/password:123:export",
    "--- PASS: TestLogin2Factor",
    "docker run mysql -p3306:3306",
    "task-queue-configuration-for-the-nightly-build-and-release",
]


@pytest.mark.parametrize(("kind", "around", "value"), SECRETS, ids=[one[0] for one in SECRETS])
def test_a_secret_is_one_and_the_same_however_deep_in_json(kind, around, value):
    plain = "Here:\n" + around.replace("{}", value)
    texts = [plain, json.dumps(plain), json.dumps({"output": json.dumps(plain)})]
    found = [[(one.kind, one.fingerprint) for one in find_secrets(text)] for text in texts]
    assert found == [[(kind, found[0][0][1])]] * 3
    for text in texts:
        assert re.search(HINT, text)
        assert value[-8:] not in mask_secrets(text)
    assert json.loads(mask_secrets(texts[1])).startswith("Here:")


@pytest.mark.parametrize("text", HARMLESS)
def test_hashes_ids_and_placeholders_are_no_secrets(text):
    assert find_secrets(text) == []


def test_a_members_name_gives_its_value_away():
    args = {"headers": [{"api_key": noise(32)}], "n": 3, "note": noise(32)}
    assert masked(args) == args | {"headers": [{"api_key": "MASKED_API_KEY"}]}


@given(st.text(), st.sampled_from(" \n\"'=:("), st.text())
def test_no_text_around_a_token_keeps_it_unmasked(before, gap, after):
    assert TOKEN not in mask_secrets(f"{before}{gap}{TOKEN} {after}")


@pytest.mark.parametrize(
    "piece",
    [
        "://a:",
        "eyJ",
        "sk-",
        "token=",
        "token=a(",
        "password=",
        "PRIVATE KEY-----",
        "curl ",
        "\\",
        "mysql ",
        "curl a?b ",
        "Cookie: sid",
    ],
)
def test_a_long_run_of_near_misses_ends(piece):
    """A pattern that took quadratic time would run into the suite's limit for a test."""
    assert len(find_secrets(piece * 100_000 + " " + TOKEN)) >= 1


@pytest.mark.parametrize("end", ["", "\n-----END PRIVATE KEY-----"])
def test_a_token_after_a_private_key_is_a_secret_of_its_own(end):
    text = json.dumps(f"-----BEGIN PRIVATE KEY-----\n{PEM}{end}\n{TOKEN}\n")
    assert [one.kind for one in find_secrets(text)] == ["private_key", "github_token"]
    text = json.dumps(f"-----BEGIN PRIVATE KEY-----\n{TOKEN}\n{PEM}{end}")
    assert [one.kind for one in find_secrets(text)] == ["github_token", "private_key"]


def test_a_private_key_does_not_hide_the_next_one_whose_header_is_cut():
    text = f"PRIVATE KEY-----\n{PEM}\nPRIVATE KEY-----\n{PEM[::-1]}\n"
    assert [text[one.start : one.end].strip() for one in find_secrets(text)] == [PEM, PEM[::-1]]
