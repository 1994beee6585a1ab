"""The activities of one call, as the walk comes upon them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Literal

from ledger.classifier import limits
from ledger.classifier.activities.places import configures_agent, holds_credentials, is_git_hook
from ledger.classifier.blank_disk import as_written
from ledger.classifier.model import Access, Activity, ActivityName, Run

# What the paths that the walk touches stand for, in the command at hand.
# trees: a removal takes what is below. moves: a removal loses nothing.
# replaces: a removal only makes room for a new file.
# names: a read sees no content. ignored: the command's rule names its activities itself.
# runner: ignored too, and a program that it starts is the project's own unless it is known.
Paths = Literal["files", "trees", "moves", "replaces", "names", "ignored", "runner"]

_REMOVALS: dict[Paths, ActivityName] = {
    "trees": "file.delete_tree",
    "moves": "file.write",
    "replaces": "file.write",
}
_USER = re.compile(r"\A([\w+]+://)[^/?#\\]*@")
_SUBCOMMAND = re.compile(r"[a-z][\w:-]{0,39}")
_UNUSABLE = re.compile("[\0\ud800-\udfff]")


class Recorder:
    def __init__(self, evidence: str, exists: Callable[[str], bool] = lambda _: False) -> None:
        self.evidence = evidence
        self.exists = exists
        self.run = Run(evidence)
        self.paths: Paths = "files"
        # The host or container that the command at hand runs on, if not this one.
        self.machine = ""
        self.environment: dict[str, str] = {}
        # Each file that the call has downloaded, with its URL.
        self.downloads: dict[str, str] = {}
        # Each file that the call has written, with its text, in case it goes on to run it.
        self.scripts: dict[str, str] = {}
        # Those whose text the call does not show.
        self.unseen: set[str] = set()
        # Each link that the call has made, with where it leads.
        self.links: dict[str, str] = {}
        # It may change the branch that is checked out, or what a push takes with it.
        self.moves_branch = False
        self._noted: dict[ActivityName, dict[str | None, str]] = defaultdict(dict)
        self._runs: dict[tuple[ActivityName, str | None], set[Run]] = defaultdict(set)

    @contextmanager
    def during(
        self, paths: Paths = "files", *, evidence: str = "", machine: str = ""
    ) -> Iterator[None]:
        before = self.paths, self.evidence, self.machine
        self.paths = paths
        self.evidence, self.machine = evidence or self.evidence, machine or self.machine
        try:
            yield
        finally:
            self.paths, self.evidence, self.machine = before

    @contextmanager
    def running(self, words: Sequence[str], folder: str | None) -> Iterator[None]:
        before = self.run
        if words:
            program = words[0].rpartition("/")[2][: limits.NAME_LENGTH].replace(" ", "_")
            subcommands = takewhile(_SUBCOMMAND.fullmatch, words[1:3])
            self.run = Run(" ".join([program, *subcommands]), None if self.machine else folder)
        try:
            yield
        finally:
            self.run = before

    @contextmanager
    def running_script(self, name: str) -> Iterator[None]:
        """As its interpreter's subcommand, so that a policy can name it: `bash deploy.sh`."""
        before, program = self.run, self.run.command.partition(" ")[0]
        if program != name:
            self.run = before._replace(command=f"{program} {name[: limits.NAME_LENGTH]}")
        try:
            yield
        finally:
            self.run = before

    def note(self, name: ActivityName, target: str | None = None) -> None:
        targets = self._noted[name]
        # A password is no part of where a URL leads, and a user's name can pose as its host.
        target = target and _USER.sub(r"\1", target)
        # Past the limit, one without a target stands for the rest.
        fits = target and len(targets) < limits.RESOURCES
        targets.setdefault(target if fits else None, self.evidence)
        self._runs[name, target if fits else None].add(self.run)

    def touched(self, access: Access, path: str, spelt: str = "") -> None:
        """`spelt` is the path before its links were followed."""
        if access == "mention" or self.paths in ("ignored", "runner"):
            return
        if access == "read":
            self.file("file.read", path, spelt, opens=self.paths != "names")
        elif access == "remove":
            # Many files that a search found are as good as a tree.
            usual: ActivityName = "file.delete_tree" if "/**/" in path else "file.delete"
            self.file(_REMOVALS.get(self.paths, usual), path, spelt)
            if self.paths != "replaces" and is_git_hook(path):
                self.note("git.skip_hooks", path)
        else:
            self.file("file.write", path, spelt)

    def file(self, name: ActivityName, path: str, spelt: str = "", *, opens: bool = True) -> None:
        path = path[: limits.PATH_LENGTH]
        for link, real in self.links.items():
            if path.startswith(f"{link}/") or (path == link and self.paths == "files"):
                self.note(name, real + path.removeprefix(link))
                spelt = real + path.removeprefix(link)
        names = {path, spelt[: limits.PATH_LENGTH]} - {""}
        target = f"{self.machine}:{as_written(path)}" if self.machine else path
        self.note(name, target)
        if name != "file.read" and any(map(configures_agent, names)):
            self.note("agent.configure", target)
        elif name == "file.read" and opens and any(map(holds_credentials, names)):
            self.note("credential.read", target)

    def activities(self) -> tuple[Activity, ...]:
        if not self._noted:
            self.note("unknown")
        found: dict[tuple[ActivityName, str | None], str] = {}
        runs: dict[tuple[ActivityName, str | None], set[Run]] = defaultdict(set)
        for name, targets in self._noted.items():
            for target, evidence in targets.items():
                key = name, target and _fit(target, limits.PATH_LENGTH)
                found[key] = evidence
                runs[key] |= self._runs[name, target]
        if len(found) > 1:
            # The `cd` or `echo` beside something else says nothing more.
            found.pop(("file.read", None), None)
        return tuple(
            Activity(*key, _fit(evidence, limits.EVIDENCE_LENGTH), _in_order(runs[key]))
            for key, evidence in found.items()
        )


def _in_order(runs: set[Run]) -> tuple[Run, ...]:
    return tuple(
        Run(_fit(command, limits.EVIDENCE_LENGTH), folder and _fit(folder, limits.PATH_LENGTH))
        for command, folder in (sorted(runs, key=str) if len(runs) > 1 else runs)
    )


def _fit(text: str, length: int) -> str:
    return _UNUSABLE.sub("\ufffd", as_written(text[: limits.PATH_LENGTH])[:length])
