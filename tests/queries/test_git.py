import os
import re
from datetime import UTC, datetime

import duckdb
import pytest

from ledger.errors import BadInput
from queries.git import CHANGES, COMMITS, read_changes, read_commits
from tests.repos import Repo

POEM = "".join(f"line {number} of a file that is long enough to follow\n" for number in range(40))


@pytest.fixture
def repo(tmp_path):
    return Repo.init(tmp_path / "repo")


@pytest.fixture
def tripwire(tmp_path):
    """A program, and the file that it leaves if anything runs it."""
    script, mark = tmp_path / "tripwire", tmp_path / "ran"
    script.write_text(f"#!/bin/sh\ntouch '{mark}'\nexit 1\n")
    script.chmod(0o755)
    return str(script), mark


def hashes(*repos):
    return sorted(read_commits(repos)["git_commit"].to_pylist())


def changes(*repos):
    rows = read_changes(repos).to_pylist()
    return sorted((row["git_commit"], row["change"], row["path"], row["old_path"]) for row in rows)


def write_commit(repo, headers, message=b"message\n"):
    """Put a commit on main that `git commit` would refuse to make."""
    body = b"tree %b\n%b\n\n%b" % (repo.git("write-tree").encode(), headers, message)
    commit = repo.git("hash-object", "-w", "-t", "commit", "--literally", "--stdin", stdin=body)
    repo.git("update-ref", "refs/heads/main", commit)
    return commit


def test_a_commit_row_says_who_when_and_why(repo):
    first = repo.commit("First")
    second = repo.commit("Fix the\nparser\n\nIt lost a line.\n")
    assert read_commits([repo]).to_pylist()[0] == {
        "repo": str(repo),
        "git_commit": second,
        "parents": [first],
        "author": "Ada",
        "author_email": "ada@example.com",
        "authored_at": datetime(2026, 3, 1, 9, 30, tzinfo=UTC),
        "committer": "Grace",
        "committed_at": datetime(2026, 3, 2, 9, 30, tzinfo=UTC),
        "subject": repo.git("log", "-1", "--format=%s"),
        "message": "Fix the\nparser\n\nIt lost a line.",
    }


def test_no_repository_or_an_empty_one_gives_empty_tables(repo):
    for repos in ([], [repo]):
        assert read_commits(repos) == COMMITS.empty_table()
        assert read_changes(repos) == CHANGES.empty_table()


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_each_kind_of_change_is_named(tmp_path, object_format):
    repo = Repo.init(tmp_path / "repo", f"--object-format={object_format}")
    files = {"edit": "1", "drop": "2", "link": "3", "old": POEM}
    root = repo.commit("Root", files)
    repo.commit("Nothing")
    (repo.path / "link").unlink()
    (repo.path / "link").symlink_to("edit")
    last = repo.commit("Last", {"edit": "4", "drop": None, "old": None, "a/new": POEM + "more\n"})
    assert changes(repo) == sorted(
        [
            *((root, "added", name, None) for name in files),
            (last, "modified", "edit", None),
            (last, "deleted", "drop", None),
            (last, "type_changed", "link", None),
            (last, "renamed", "a/new", "old"),
        ]
    )
    assert len(hashes(repo)) == 3


def test_a_merge_is_compared_with_its_first_parent(repo):
    repo.commit("Root", {"root": "1"})
    repo.git("switch", "-c", "side")
    side = repo.commit("Side", {"side": "2"})
    repo.git("switch", "main")
    main = repo.commit("Main", {"main": "3"})
    repo.git("merge", "--no-edit", "side")
    merge = repo.git("rev-parse", "HEAD")
    assert [row for row in changes(repo) if row[0] == merge] == [(merge, "added", "side", None)]
    rows = {row["git_commit"]: row for row in read_commits([repo]).to_pylist()}
    assert rows[merge]["parents"] == [main, side]


def test_branches_tags_and_a_detached_head_are_all_read(repo):
    repo.git("config", "core.logAllRefUpdates", "false")
    made = [repo.commit("Root")]
    for keep in (("branch", "side"), ("tag", "light"), ("tag", "-m", "Release", "annotated")):
        repo.git("switch", "--detach", "main")
        made.append(repo.commit(keep[-1]))
        repo.git(*keep)
    repo.git("tag", "of-a-tree", "HEAD^{tree}")
    repo.git("switch", "--detach", "main")
    made.append(repo.commit("Detached"))
    assert hashes(repo) == sorted(made)


def test_a_bare_clone_a_worktree_and_a_subfolder_give_the_whole_history(repo, tmp_path):
    repo.commit("Root", {"top": "1", "inner/file": "2"})
    repo.commit("Next", {"top": "3"})
    bare = repo.clone(tmp_path / "bare.git", "--bare")
    repo.git("worktree", "add", tmp_path / "worktree")
    assert len(changes(repo)) == 3
    for path in (bare, tmp_path / "worktree", repo.path / "inner", repo.path / ".git"):
        assert (hashes(path), changes(path)) == (hashes(repo), changes(repo))


def test_a_commit_that_was_amended_away_is_still_there(repo):
    made = [repo.commit("Draft", {"file": "1"}), repo.commit("Final", {"file": "2"}, "--amend")]
    assert hashes(repo) == sorted(made)
    assert changes(repo) == sorted((commit, "added", "file", None) for commit in made)


def test_a_commit_amended_away_in_another_worktree_is_still_there(repo, tmp_path):
    root = repo.commit("Root")
    repo.git("worktree", "add", "--detach", tmp_path / "worktree")
    worktree = Repo(tmp_path / "worktree")
    made = [worktree.commit("Draft"), worktree.commit("Final", None, "--amend")]
    assert hashes(repo) == hashes(worktree) == sorted([root, *made])


def test_stashes_and_notes_are_not_history(repo):
    root = repo.commit("Root", {"file": "1"})
    for text in ("2", "3"):
        (repo.path / "file").write_text(text)
        (repo.path / "untracked").write_text(text)
        repo.git("stash", "--include-untracked")
        repo.git("notes", "append", "-m", text)
    assert hashes(repo) == [root]


def test_a_commit_in_two_repositories_is_listed_once_under_the_first(repo, tmp_path):
    shared = repo.commit("Shared", {"a": "1"})
    fork = repo.clone(tmp_path / "fork")
    own = fork.commit("Own", {"b": "2"})
    for table in (read_commits([repo, fork, repo]), read_changes([repo, fork, repo])):
        rows = [(row["git_commit"], row["repo"]) for row in table.to_pylist()]
        assert rows == [(shared, str(repo)), (own, str(fork))]


def test_what_a_shallow_clone_cannot_know_is_not_made_up(repo, tmp_path):
    root, cut, tip = (repo.commit(name, {name: name}) for name in ("root", "cut", "tip"))
    shallow = repo.clone(tmp_path / "shallow", "--depth=2")
    assert read_commits([shallow])["parents"].to_pylist() == [[cut], [root]]
    with pytest.warns(UserWarning, match="shallow clone"):
        assert changes(shallow) == [(tip, "added", "tip", None)]
    assert changes(shallow, repo) == changes(repo)


def test_a_partial_clone_is_read_without_fetching(repo, tmp_path, tripwire):
    program, mark = tripwire
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.commit("Root", {"old": POEM})
    moved = repo.commit("Move", {"old": None, "new": POEM + "more\n"})
    blobless = repo.clone(tmp_path / "blobless", "--bare", "--filter=blob:none")
    treeless = repo.clone(tmp_path / "treeless", "--bare", "--filter=tree:0")
    for clone in (blobless, treeless):
        clone.git("config", "remote.origin.uploadpack", program)
        assert hashes(clone) == hashes(repo)
    assert {(moved, "added", "new", None), (moved, "deleted", "old", None)} < set(changes(blobless))
    with pytest.raises(BadInput, match="treeless"):
        changes(treeless)
    assert not mark.exists()


def test_a_message_or_a_name_cannot_forge_a_row(repo):
    fake = b"f" * 40
    message = b"--all\x1e\x1f\xff\n\n\0%b commit 5\nparent %b\nauthor Eve <e> 1 +0000" % (
        fake,
        fake,
    )
    person = b"-n\xfe\x1f' OR 1 <a@b> 5 +0000"
    commit = write_commit(
        repo, b"author %b\ncommitter %b\nparent %b" % (person, person, fake), message
    )
    commits = read_commits([repo])
    rows = duckdb.from_arrow(commits).select("git_commit, parents, author, message").fetchall()
    assert rows == [(commit, [], "-n\\xfe\x1f' OR 1", message.decode(errors="backslashreplace"))]


def test_a_path_cannot_forge_a_row(repo):
    names = ["a\nb", "-rf", "f" * 40, ":100644 100644 0 0 R100", 'tab\t"é"', os.fsdecode(b"\xff")]
    commit = repo.commit("Odd names", {name: str(n) for n, name in enumerate(names)})
    assert changes(repo) == sorted((commit, "added", n, None) for n in [*names[:-1], "\\xff"])


@pytest.mark.parametrize("date", [b"9" * 12, b"9" * 5000, b"-" + b"9" * 12, b"soon", b""])
def test_an_absurd_date_is_unknown(repo, date):
    write_commit(repo, b"author A <a> %b +9999\ncommitter C <c> %b" % (date, date))
    [row] = read_commits([repo]).to_pylist()
    assert (row["author"], row["authored_at"], row["committed_at"]) == ("A", None, None)


@pytest.mark.parametrize(
    ("encoding", "text"), [(b"ISO-8859-1", "café"), (b"nonsense", "caf\\xe9"), (b"hex", "caf\\xe9")]
)
def test_text_is_read_in_the_encoding_that_its_commit_declares(repo, encoding, text):
    people = b"author caf\xe9 <a> 1 +0000\ncommitter C <c> 1 +0000"
    write_commit(repo, people + b"\nencoding " + encoding, b"caf\xe9\n")
    [row] = read_commits([repo]).to_pylist()
    assert (row["author"], row["subject"]) == (text, text)


@pytest.mark.parametrize("scope", ["repository", "user"])
def test_config_neither_changes_a_row_nor_runs_a_program(
    repo, tmp_path, tripwire, monkeypatch, scope
):
    program, mark = tripwire
    files = {".gitattributes": "* diff=x filter=x\n", ".mailmap": "Eve <ada@example.com>\n"}
    root = repo.commit("Root", {**files, "in/é": POEM})
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{root},module")
    (repo.path / "module").mkdir()
    tip = repo.commit("Move", {"in/é": None, "moved": POEM + "more\n"})
    people = b"author A <a> 1 +0000\ncommitter C <c> 1 +0000"
    write_commit(
        repo, b"parent %b\n%b\ngpgsig -----BEGIN PGP SIGNATURE-----" % (tip.encode(), people)
    )
    before = read_commits([repo.path / "in"]), read_changes([repo.path / "in"])
    assert "module" in before[1]["path"].to_pylist()

    monkeypatch.setenv("HOME", str(tmp_path))
    config = tmp_path / ".gitconfig" if scope == "user" else repo.path / ".git/config"
    runners = "gpg.program core.fsmonitor core.pager diff.external diff.x.textconv filter.x.clean"
    settings = dict.fromkeys(runners.split(), program) | {
        "log.showSignature": "true",
        "log.showRoot": "false",
        "i18n.logOutputEncoding": "UTF-16",
        "color.ui": "always",
        "core.abbrev": "5",
        "diff.renames": "false",
        "diff.renameLimit": "1",
        "diff.relative": "true",
        "diff.ignoreSubmodules": "all",
    }
    for key, value in settings.items():
        repo.git("config", "--file", config, key, value)
    assert (read_commits([repo.path / "in"]), read_changes([repo.path / "in"])) == before
    assert not mark.exists()


def test_replacements_and_grafts_cannot_rewrite_history(repo):
    _, middle, tip = (repo.commit(name, {name: name}) for name in ("root", "middle", "tip"))
    repo.git("reflog", "expire", "--expire=all", "--all")
    before = read_commits([repo]), read_changes([repo])
    repo.git("replace", "--graft", tip)
    repo.git("config", "core.useReplaceRefs", "true")
    (repo.path / ".git/info").mkdir(exist_ok=True)
    (repo.path / ".git/info/grafts").write_text(f"{middle}\n")
    assert (read_commits([repo]), read_changes([repo])) == before


def test_the_environment_cannot_point_git_elsewhere(repo, tmp_path, monkeypatch):
    commit = repo.commit("Ours")
    other = Repo.init(tmp_path / "other")
    other.commit("Theirs")
    monkeypatch.setenv("GIT_DIR", str(other.path / ".git"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(other.path / ".git/objects"))
    assert hashes(repo) == [commit]


def test_what_git_refuses_as_unsafe_stays_refused(repo, tmp_path, monkeypatch):
    repo.commit("Root")
    bare = repo.clone(tmp_path / "bare.git", "--bare")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".gitconfig").write_text("[safe]\nbareRepository = explicit\n")
    with pytest.raises(BadInput, match=r"bare\.git: .*safe\.bareRepository"):
        read_commits([bare])


@pytest.mark.parametrize("read", [read_commits, read_changes])
@pytest.mark.parametrize("name", ["folder", "file", "missing"])
def test_a_path_that_is_no_repository_is_named(tmp_path, read, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match=f"^{re.escape(str(tmp_path / name))}: "):
        read([tmp_path / name])


def test_a_missing_git_program_is_named(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BadInput, match="the git program cannot be run"):
        read_commits([repo])


def test_a_history_longer_than_a_batch_is_whole(repo, monkeypatch):
    monkeypatch.setattr("queries.git._BATCH_COMMITS", 2)
    made = {name: repo.commit(name, {name: name}) for name in "abcde"}
    assert hashes(repo) == sorted(made.values())
    assert changes(repo) == sorted((commit, "added", name, None) for name, commit in made.items())
