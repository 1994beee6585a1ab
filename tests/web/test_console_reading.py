"""Events, messages, calls, sessions and code, as an auditor reads them."""

import json
import random
import re

import pytest

import queries
from ledger_app.web.console.reading.conversation import outline
from ledger_app.web.console.reading.results import readable, shortened
from projections.index.tables import EVENT_COLUMNS
from tests.agent_sessions import TOKEN, Session
from tests.consoles import chromium, finished, signed_in, words
from tests.desks import SEND
from tests.histories import observed
from tests.messages import admit
from tests.repos import Repo
from tests.servers import serving
from tests.tampering import drop_events, edit, tamper
from tests.web.test_console_pages import HOSTILE, Tags, links

TEXT = 'one "two"\nthree'
BLOCK = {"type": "text", "text": TEXT}
PICTURE = "QUJD" * 100


def seq_of(ledger, kind):
    return next(one.seq for one in ledger.records() if one.event.type == kind)


@pytest.mark.parametrize(
    "result",
    [
        TEXT,
        f"Command: a\nb\nChunk ID: b7\nProcess exited with code 0\nOutput:\n{TEXT}",
        '\x1b[31mone\x1b[0m "two"\r\nthree',
        [BLOCK],
        [BLOCK, {"type": "image", "source": {"media_type": "image/png", "data": PICTURE}}],
        {"stdout": TEXT, "stderr": "", "interrupted": False},
        {"type": "text", "file": {"filePath": "/a", "content": TEXT}},
        json.dumps({"output": TEXT, "metadata": {"exit_code": 0}}),
        [BLOCK | {"type": "input_text"}, {"type": "input_image", "image_url": PICTURE}],
        [{"functionResponse": {"name": "ls", "response": {"output": TEXT}}}],
        {"llmContent": [{"text": TEXT}, {"inlineData": {"data": PICTURE}}], "returnDisplay": "ok"},
        {"content": [BLOCK, {"type": "audio", "data": PICTURE}], "isError": False},
        {"content": [{"type": "text", "text": json.dumps({"issue": {"body": TEXT}})}]},
        {"content": [{"type": "resource", "resource": {"uri": "a:b", "text": TEXT}}]},
    ],
)
def test_a_result_reads_as_text(result):
    texts = [part.text for part in readable(result)]
    assert TEXT in texts
    assert not any(PICTURE in one or "\\n" in one for one in texts)


def test_no_text_of_a_result_is_lost_and_its_start_is_bounded():
    names = ("type", "text", "content", "output", "source", "resource", "uri", "response")
    for seed in range(300):
        chance, written = random.Random(seed), []

        def value(depth, chance=chance, written=written):
            match chance.randrange(5 if depth < 4 else 2):
                case 0:
                    written.append(f"word{len(written)}.")
                    return written[-1] + chance.choice(("", "\n"))
                case 1:
                    return chance.choice((None, 1, True, "text", ""))
                case 2:
                    return [value(depth + 1) for _ in range(3)]
            held = {name: value(depth + 1) for name in chance.sample(names, 3)}
            return json.dumps(held) if chance.random() < 0.3 else held

        parts = readable(value(0))
        assert all(word in "".join(part.text for part in parts) for word in written), seed
        assert sum(len(part.text) for part in shortened(parts, 50)[0]) <= 50


def test_a_message_that_no_call_cites_is_read_whole(server, desk):
    message = admit(desk.ledger, "channel", body="word " * 3000 + "the end")
    client = signed_in(server, "auditor")
    event = client.get(f"/event?seq={seq_of(desk.ledger, 'message.admitted')}")
    [here] = links(event, "/message?")
    assert message.id in here
    assert "Message from outside" in words(client.get(here))
    assert "word " * 3000 + "the end" in words(client.get(here))


def test_a_result_names_its_call_and_a_call_its_prompt(server, desk, tmp_path):
    session = Session().prompt("List it")
    call_id = session.run("ls -l", [BLOCK])
    session.into(desk.ledger, tmp_path)
    client = signed_in(server, "auditor")
    event = client.get(f"/event?seq={seq_of(desk.ledger, 'call.finished')}")
    assert "The result of Bash ls -l" in words(event)
    call = client.get(links(event, "/call?")[0])
    assert 'Result one "two" three' in words(call)
    assert "List it" in words(client.get(links(call, "/message?")[0]))
    for short in (call_id[:-1], call_id.partition(":")[2], f" {call_id} "):
        assert call_id in words(client.get("/call", params={"id": short}))


def test_a_call_lacks_what_explain_says_it_lacks(server, desk):
    asked = desk.propose(SEND).call_id
    desk.approvals.grant(asked, who="grace")
    desk.ledger.append(
        [observed(action="deny"), observed("call.started", "c2", trace_id="t", git_dirty=True)]
    )
    client = signed_in(server, "auditor")
    with queries.connect(desk.ledger) as db:
        for call_id in (asked, "c1", "c2"):
            told = queries.explain(db, call_id)
            said = words(client.get(f"/call?id={call_id}")).lower()
            assert f"outcome: {told['outcome']}" in said
            assert f"not known {'.'.join(told['unknown'])}. times" in said


def test_what_is_not_there_is_named_and_approvers_see_none_of_it(server):
    auditor, approver = signed_in(server, "auditor"), signed_in(server, "approver")
    for path, status, cause in (
        (f"/event?seq={10**30}", 404, "There is no event"),
        ("/event", 422, "Name an event"),
        ("/event?id=%00", 404, "No event is"),
        ("/message?id=%00", 404, "No message is"),
        ("/session?id=%00", 404, "No session is"),
        ("/call?id=%00", 422, "No call is"),
        ("/sessions", 200, "No sessions yet"),
        ("/commit?id=abcd", 200, "No recorded call accounts for it"),
        ("/commit?id=--all", 422, "not a commit's hash"),
        ("/file?path=a", 200, "has no repository"),
    ):
        assert cause in words(auditor.get(path), status)
        assert approver.get(path).status_code == 403


def pages_of(ledger, call_id):
    message = next(r for r in ledger.records() if r.event.type == "message.admitted")
    return {
        "call": f"/call?id={call_id}",
        "message": f"/message?id={message.event.message_id}",
        "event": f"/event?seq={message.seq}",
        "session": "/session?id=s1",
        "sessions": "/sessions",
    }


def test_erased_content_says_who_erased_it_and_when(server, desk, tmp_path):
    session = Session().prompt("Call Ada")
    call_id = session.run("echo Ada", "Ada")
    session.into(desk.ledger, tmp_path)
    client = signed_in(server, "auditor")
    for path in (paths := pages_of(desk.ledger, call_id).values()):
        assert "Ada" in words(client.get(path))
    desk.ledger.erasure.erase(session="s1", who="olive", reason="Asked")
    for path in paths:
        page = client.get(path)
        assert f"was erased by olive, {desk.ledger._log.now().year}-" in words(page), path
        assert f"/event?seq={seq_of(desk.ledger, 'erasure.requested')}" in links(page, "/event")
        assert "Ada" not in words(page)
        assert "damaged" not in words(page)


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM content WHERE seq = {};",
        f"UPDATE content SET {edit('body', 'Ada', 'Eve')} WHERE seq = {{}};",
        "UPDATE content SET body = x'00' WHERE seq = {};",
        f"UPDATE events SET {edit('record', 'claimed', 'os_user')} WHERE seq = {{}};",
        "UPDATE events SET record = x'00' WHERE seq = {};",
    ],
)
def test_a_damaged_record_is_named_on_each_page_that_meets_it(server, desk, tmp_path, damage):
    session = Session().prompt("Call Ada")
    call_id = session.run("echo Ada")
    session.into(desk.ledger, tmp_path)
    client, paths = signed_in(server, "auditor"), pages_of(desk.ledger, call_id)
    prompt, request = (seq_of(desk.ledger, one) for one in ("message.admitted", "call.requested"))
    tamper(desk.ledger._folder.path, damage.format(prompt))
    if "record = x" in damage:
        # Nothing says any more that it was a session's first prompt.
        del paths["sessions"]
    for path in paths.values():
        said = words(client.get(path))
        assert f"Event #{prompt} is damaged" in said, path
        assert "erased" not in said
    tamper(desk.ledger._folder.path, damage.format(request))
    for name in ("call", "session"):
        assert f"Event #{request} is damaged" in words(client.get(paths[name]))


def test_a_damaged_erasure_accounts_for_nothing(server, desk, tmp_path):
    Session().prompt("Call Ada").into(desk.ledger, tmp_path)
    desk.ledger.erasure.erase(session="s1", who="olive", reason="Asked")
    client, erasure = signed_in(server, "auditor"), seq_of(desk.ledger, "erasure.requested")
    tamper(desk.ledger._folder.path, f"UPDATE events SET record = x'00' WHERE seq = {erasure};")
    assert "no erasure accounts for that" in words(client.get("/session?id=s1"))


def test_a_page_that_cannot_do_without_a_damaged_record_names_it(server, desk):
    call_id = desk.propose(SEND).call_id
    desk.propose(SEND, actor="other")
    client, seq = signed_in(server, "approver"), seq_of(desk.ledger, "call.decided")
    tamper(desk.ledger._folder.path, f"UPDATE events SET record = x'00' WHERE seq = {seq};")
    assert f"This needs event #{seq}," in words(client.get(f"/approvals/{call_id}"), 503)


def test_a_call_with_a_missing_event_is_not_exactly_as_decided(server, desk):
    call_id = desk.granted()
    desk.calls.start(call_id, desk.request(SEND))
    client, grant = signed_in(server, "auditor"), seq_of(desk.ledger, "approval.granted")
    assert "exactly as decided" in words(client.get(f"/call?id={call_id}"))
    tamper(desk.ledger._folder.path, drop_events(f"= {grant}"))
    said = words(client.get(f"/call?id={call_id}"))
    assert "events are missing" in said
    assert "exactly as decided" not in said
    assert "missing from the store" in words(client.get(f"/event?seq={grant}"))


def test_only_the_ledgers_own_masks_are_picked_out(server, desk, tmp_path):
    desk.activate(redact="secrets")
    session = Session()
    call_id = session.run("cat .env", f"{TOKEN} MASKED_GITHUB_TOKEN_{'0' * 16}")
    session.into(desk.ledger, tmp_path)
    page = signed_in(server, "auditor").get(f"/call?id={call_id}")
    assert TOKEN not in page.text
    assert (page.text.count("MASKED_GITHUB_TOKEN"), page.text.count('class="mask"')) == (2, 1)


def test_a_files_lines_and_a_commit_lead_to_their_prompt(desk, tmp_path):
    repo, line = Repo.init(tmp_path / "shop"), f"total = round(price * count, 2)  # {HOSTILE}"
    repo.commit("Start", {"src/pay.py": "import money\n"}, "--date=2020-01-01T00:00:00Z")
    (repo.path / ".env").write_text("unseen")
    (tmp_path / "outside").write_text("unseen")
    (repo.path / "link").symlink_to(tmp_path / "outside")
    repo.git("add", "link")
    (repo.path / "src/pay.py").write_text(f"import money\n{line}\n")
    repo.git("commit", "-am", HOSTILE)
    commit = repo.git("rev-parse", "HEAD").strip()
    session = Session().prompt("Round the totals")
    change = {"old_string": "import money\n", "new_string": f"import money\n{line}\n"}
    call_id = session.call("Edit", {"file_path": "/srv/shop/src/pay.py", **change})
    session.run("git commit -am x", f"[main {commit[:7]}] x\n 1 file changed, 1 insertion(+)")
    session.into(desk.ledger, tmp_path)
    (repo.path / "src/pay.py").write_text(f"import money\n{line}\n")
    with serving(desk.ledger, "--repo", repo.path) as server:
        asked = {"sql": "SELECT subject FROM git_commits WHERE starts_with(subject, 'Start')"}
        assert server.auditor.post("/v1/sql", json=asked).json() == [{"subject": "Start"}]
        client = signed_in(server, "auditor")
        [here] = links(client.get(f"/call?id={call_id}"), "/file?")
        assert links(client.get("/file?path=src"), "/file?") == [here]
        made = finished(client, f"/commit?id={commit[:7]}")
        assert "Round the totals" in words(made)
        assert "Bash made the commit" in words(made)
        for page in (made, finished(client, here)):
            assert "script" not in Tags(page.text).names
            assert "<script>x</script>" in words(page)
        for path in (".env", "../outside", str(tmp_path / "outside"), ".git/config", "link", "\0"):
            answer = client.get("/file", params={"path": path})
            assert "unseen" not in answer.text
            assert answer.status_code == (200 if path == "link" else 404)
        assert "Round the totals" in words(finished(client, here))
        assert "Recorded calls wrote 1 of them" in words(client.get(here))
        desk.ledger.erasure.erase(session="s1", who="olive", reason="Asked")
        for path in (here, f"/commit?id={commit}"):
            assert "Round the totals" not in words(client.get(path))


def test_sessions_are_listed_by_their_first_prompt_and_filtered(server, desk, tmp_path):
    for day, prompt in enumerate(("Mend the fence", HOSTILE)):
        session = Session(f"s{day}{HOSTILE}", day).prompt(prompt)
        session.call(HOSTILE, {HOSTILE: HOSTILE}, {HOSTILE: f"{HOSTILE}\n"})
        session.name = f"s{day}"
        session.into(desk.ledger, tmp_path)
    client = signed_in(server, "auditor")
    listed = client.get("/sessions")
    assert re.search("2 sessions.*<script>x.*Mend the fence", words(listed))
    assert "1 session," in words(client.get(f"/sessions?to={Session().start.date()}"))
    assert "No session fits" in words(client.get("/sessions?agent=codex"))
    talk = client.get(links(listed, "/session?")[0])
    reached = (client.get(links(talk, start)[0]) for start in ("/call?", "/message?"))
    every = (client.get(f"/event?seq={seq}") for seq in range(1, desk.ledger.size() + 1))
    for page in (listed, talk, *reached, *every):
        assert page.status_code == 200
        assert "script" not in Tags(page.text).names
        assert not {"\u202e", "\u200b"} & set(page.text)
        assert all(re.match(r"#main|/(\w|$)", one) for one in Tags(page.text).addresses)


def test_each_of_a_sessions_calls_is_placed_once_whatever_its_parents():
    for seed in range(200):
        chance = random.Random(seed)
        rows = [
            dict.fromkeys(EVENT_COLUMNS)
            | {"seq": n, "type": "call.requested", "capture": "observed", "call_id": f"c{n}"}
            | {"session_id": chance.choice("st"), "actor": chance.choice("ab")}
            | {"parent_call_id": chance.choice([None, f"c{chance.randrange(12)}"])}
            for n in range(10)
        ]
        placed = [step.seq for step in outline("s", rows)]
        assert len(placed) == len(set(placed))
        assert {row["seq"] for row in rows if row["session_id"] == "s"} <= set(placed)


def test_a_prompt_that_was_hooked_and_imported_is_read_once(server, desk, tmp_path):
    admit(desk.ledger, body="Again", session_id="s1")
    Session().prompt("Again").prompt("Again").into(desk.ledger, tmp_path)
    assert "2 prompts" in words(signed_in(server, "auditor").get("/session?id=s1"))


def test_an_auditor_reads_a_long_session_down_to_a_sub_agents_result(server, desk, tmp_path):
    session = Session().prompt("Count the stock")
    for n in range(230):
        session.run(f"count {n}")
    session.prompt("Now audit it")
    parent = session.call("Task", {"description": "Audit"})
    session.run("git commit -m x", "[main abc1234] x\n 1 file changed, 1 insertion(+)")
    session.into(desk.ledger, tmp_path)
    own = {"actor": "claude-code/a1", "session_id": "s2"}
    desk.ledger.append(
        [
            observed(call_id="p", session_id="s3", tool="Task"),
            observed(**own, parent_call_id="p", args={"command": "grep lost"}),
            observed("call.finished", **own, minute=1, result=[BLOCK]),
        ]
    )
    cookies = signed_in(server, "auditor").cookies
    with chromium() as browser:
        context = browser.new_context(java_script_enabled=False)
        context.add_cookies(
            [{"name": k, "value": v, "url": server.url} for k, v in cookies.items()]
        )
        tab = context.new_page()
        tab.goto(f"{server.url}/sessions")
        assert tab.locator(".rows > li").count() == 2
        tab.get_by_role("link", name="Count the stock").click()
        tab.wait_for_load_state()
        assert tab.locator(".talk > li").count() == 100
        tab.get_by_role("link", name="Now audit it").click()
        assert "Now audit it" in tab.locator(":target").inner_text()
        tab.locator(".made a").click()
        assert "made the commit" in tab.inner_text("main")
        tab.goto(f"{server.url}/call?id={parent}")
        tab.get_by_role("link", name="Read it in its session").click()
        assert "Audit" in tab.locator(":target details[open]").inner_text()
        tab.goto(f"{server.url}/session?id=s3")
        assert "2 calls (1 in its sub-agents' sessions)" in tab.inner_text("main")
        assert "grep lost" not in tab.inner_text("main")
        tab.get_by_text("Sub-agent claude-code").click()
        tab.locator("summary", has_text="grep lost").click()
        assert TEXT in tab.inner_text("main")
