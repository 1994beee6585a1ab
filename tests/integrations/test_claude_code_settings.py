"""The installer, and the command that it writes, run as the host runs it."""

import json
import os
import subprocess

import pytest

from ledger import Ledger
from tests.integrations.hook_events import REMOVE, event

THEIRS = {
    "permissions": {"allow": ["Bash(ls:*)"]},
    "env": {"NOTE": "café \ud83d", "BIG": 2**70},
    "hooks": {
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "./lint.sh"}]},
            {"hooks": [{"type": "command", "command": "nice /bin/ledger hook claude-code"}]},
            {"hooks": [{"type": "command", "command": "ledger hook claude-code; notify"}]},
            {"hooks": [{"type": "prompt", "prompt": "Is it safe?"}]},
            {"hooks": []},
        ],
        "Stop": [],
    },
}


@pytest.fixture
def settings(tmp_path):
    (tmp_path / ".claude").mkdir()
    return tmp_path / ".claude/settings.local.json"


@pytest.fixture
def install(cli, ledger):
    return lambda *flags, **how: cli("hook", "install", "claude-code", *flags, **how)


def commands(path, name="PreToolUse"):
    groups = json.loads(path.read_text())["hooks"][name]
    return [one["command"] for group in groups for one in group["hooks"] if "command" in one]


def as_host(command, given, **env):
    argv, body = ["/bin/sh", "-c", command], json.dumps(given)
    how = {"cwd": given["cwd"], "env": os.environ | env, "capture_output": True, "text": True}
    return subprocess.run(argv, input=body, **how)


def test_the_command_works_from_a_folder_that_shadows_our_modules(install, desk, tmp_path):
    with Ledger.init(tmp_path / "it's $HOME; `x` é") as odd:
        odd.policy.activate(desk.work / "policy.yaml", who="root")
        for _ in range(2):
            install("--ledger", os.path.relpath(odd.location, tmp_path))
        for name in ("ledger_app", "ledger", "json", "sitecustomize"):
            (desk.work / f"{name}.py").write_text("import os; os._exit(0)")
        settings = tmp_path / ".claude/settings.local.json"
        [command] = commands(settings)
        blocked = as_host(command, event(desk, args=REMOVE), PYTHONPATH=".", LEDGER_URL="other")
        assert (blocked.returncode, "waits for approval" in blocked.stderr) == (2, True)
        for name in ("PreToolUse", "PostToolUse"):
            done = as_host(commands(settings, name)[0], event(desk, name))
            assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        assert list(odd.records())[-1].event.type == "call.finished"


def test_the_command_blocks_once_its_python_is_gone(install, settings, desk, tmp_path):
    install()
    [command] = commands(settings)
    assert command.lstrip("'").startswith("/")
    assert as_host(f"{tmp_path}/gone{command}", event(desk)).returncode == 2


def test_all_else_is_kept_and_comes_back(install, settings, cli):
    settings.write_text(json.dumps(THEIRS))
    install()
    assert len(commands(settings)) == 4
    for name in ("PostToolUse", "PostToolUseFailure", "PermissionDenied"):
        assert commands(settings, name) == commands(settings)[-1:]
    cli("hook", "uninstall", "claude-code")
    assert json.dumps(json.loads(settings.read_text())) == json.dumps(THEIRS)


def test_a_second_installation_writes_nothing(install, settings):
    install()
    settings.write_text(compact := json.dumps(json.loads(settings.read_text())))
    assert install("--format", "json").json["changed"] is False
    assert settings.read_text() == compact


def test_a_change_of_mode_replaces_the_hook_and_keeps_its_names(install, settings, desk):
    by_hand = {"type": "command", "command": "ledger hook claude-code --for=ada||exit 2"}
    settings.write_text(json.dumps({"hooks": {"PreToolUse": [{"hooks": [by_hand]}]}}))
    install("--observe")
    [command] = commands(settings)
    assert "exit 2" not in command
    assert "onFailure" not in settings.read_text()
    assert as_host(command, event(desk, args=REMOVE)).returncode == 0
    install()
    [command] = commands(settings)
    assert command.endswith(" --for ada || exit 2")


def test_a_link_and_the_mode_are_kept(install, settings, tmp_path):
    real = tmp_path / "dotfiles.json"
    real.write_text("{}")
    real.chmod(0o640)
    settings.symlink_to("../dotfiles.json")
    install()
    assert (settings.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert len(commands(real)) == 1
    assert list(tmp_path.glob(".dotfiles*")) == []


@pytest.mark.parametrize("body", [b"", b"\xef\xbb\xbf \r\n", b'\xef\xbb\xbf{\r\n"a": 1\r\n}\r\n'])
def test_files_from_other_editors_are_read(install, settings, body):
    settings.write_bytes(body)
    install()
    assert json.loads(settings.read_text()).get("a") == (1 if b"a" in body else None)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{\n"a": 1,\n}', "line 3"),
        (b'{"a": 1, "a": 2}', "given twice"),
        (b'{"a": 1e999}', "out of range"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b"[]", "the whole file should be an object"),
        (b'{"hooks": []}', "hooks should be an object"),
        (b'{"hooks": {"PostToolUse": {}}}', "hooks.PostToolUse should be a list"),
        (b'{"hooks": {"PreToolUse": [{"command": "x"}]}}', "PreToolUse[0].hooks should be a list"),
    ],
)
def test_a_file_that_is_not_understood_is_left_alone(install, cli, settings, body, cause):
    settings.write_bytes(body)
    for ran in (install(code=2), cli("hook", "uninstall", "claude-code", code=2)):
        assert cause in ran.err
        assert settings.name in ran.err
    assert settings.read_bytes() == body


def test_nothing_is_written_without_a_ledger_or_a_hook(cli, tmp_path):
    assert "ledger init" in cli("hook", "install", "claude-code", code=3).err
    assert "is not in" in cli("hook", "uninstall", "claude-code").out
    assert list(tmp_path.iterdir()) == []


def test_it_says_what_the_policy_still_lacks(install, ledger, tmp_path):
    advice = ("policy activate", "protected_paths", "allow_self_approval")
    out = install().out
    assert all(words in out for words in advice)
    policy = tmp_path / "policy.yaml"
    policy.write_text("protected_paths: [.claude]\napproval: {allow_self_approval: true}")
    ledger.policy.activate(policy, who="root", root=tmp_path)
    out = install().out
    assert not any(words in out for words in advice)


def test_it_warns_when_hooks_are_switched_off(install, tmp_path):
    (tmp_path / "other.json").write_text('{"disableAllHooks": true}')
    assert "disableAllHooks" in install("--settings", "other.json").err
