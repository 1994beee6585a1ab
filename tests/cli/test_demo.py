import re
import shlex

import pytest
import typer.main

from ledger import BadInput
from ledger.progress import unwatched
from ledger_app.cli import app
from ledger_app.demo import generate
from ledger_app.demo.tour import QUESTIONS
from tests.histories import ask, observed


def least_in_help():
    options = typer.main.get_command(app).commands["demo"].params
    [text] = [option.help for option in options if option.name == "events"]
    return int(re.search(r"(\d+) at least", text)[1])


def test_the_tour_answers_each_question_and_its_last_line_runs(cli):
    ran = cli("demo", "--ledger", "my demo")
    assert ran.err == ""
    assert [question for question in QUESTIONS if question not in ran.out] == []
    assert re.search(r"claude-code +rejected +rm -rf tests/", ran.out)
    assert re.search(r"Make failed payments retry\. +\w{10} +shop/payments\.py", ran.out)
    assert "Verified: 1,000 events, 1,000 signed" in ran.out
    _, *suggested = shlex.split(ran.out.splitlines()[-1])
    assert len(cli(*suggested, "--format", "json").json) == 5


def test_json_is_one_document_whatever_the_users_git_settings(cli, tmp_path):
    (tmp_path / ".gitconfig").write_text("[commit]\ngpgsign = true\n[init]\ndefaultBranch = odd\n")
    made = cli("demo", "--events", 200, "--format", "json", env={"HOME": str(tmp_path)}).json
    assert (made["ledger"], made["events"]) == (str(tmp_path / ".ledger"), 200)


@pytest.mark.parametrize("beyond", [-1, 0, 1, 2, 3, 250])
def test_there_are_as_many_events_as_the_help_says(tmp_path, beyond):
    least = least_in_help()
    assert generate(str(tmp_path), least + beyond, unwatched).events == least + max(beyond, 0)


def test_the_smallest_demo_tells_the_whole_story(tmp_path):
    demo = generate(str(tmp_path), 1, unwatched)

    def distinct(query):
        return {row[0] for row in ask(demo.ledger, query, repos=demo.repo, traces=demo.traces)}

    statuses = {"pending", "rejected", "expired", "revoked", "used"}
    assert distinct("SELECT status FROM approvals") >= statuses
    assert distinct("SELECT relation FROM call_commits") == {"ran_at", "created", "evidence"}
    assert not distinct("FROM call_commits ANTI JOIN git_commits USING (git_commit)")
    assert not distinct("FROM events WHERE occurred_at > recorded_at")


def test_made_up_events_are_kept_out_of_a_real_ledger(cli, ledger):
    ledger.append(observed())
    assert "is not empty" in cli("demo", code=2).err
    assert ledger.size() == 2


def test_a_folder_of_the_users_is_left_alone(tmp_path):
    (tmp_path / "demo").mkdir()
    with pytest.raises(BadInput, match="demo is there already"):
        generate(str(tmp_path), 1, unwatched)
    assert list((tmp_path / "demo").iterdir()) == []


def test_it_can_be_run_again_once_git_is_installed(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        with pytest.raises(BadInput, match="git program cannot be run"):
            generate(str(tmp_path), 200, unwatched)
    assert generate(str(tmp_path), 200, unwatched).events == 200
