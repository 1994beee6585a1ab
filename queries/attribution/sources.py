"""The calls behind each commit: the rows of `commit_sources`."""

import warnings
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from ledger.util.progress import Progress, unwatched
from queries.attribution.diffs import FileDiff, read_diffs
from queries.attribution.makers import Makers
from queries.attribution.matching import Match, Matcher
from queries.attribution.model import DAY, SLACK, Call, Commit
from queries.attribution.records import Records, read_history
from queries.git import SOURCES, is_partial

# A commit is compared with the writes only if one of them came at most so long before it.
_COMMITTED_WITHIN = 90 * DAY


class Sources(NamedTuple):
    commit: Commit
    makers: dict[Call, str]
    """With the method that found each."""
    matches: list[Match]


def trace(
    records: Records, repos: list[str], matcher: Matcher, progress: Progress = unwatched
) -> Iterator[Sources]:
    """Each commit after its parents. `matcher` is left knowing what each of them took."""
    commits = read_history(repos)
    makers, reported = Makers(records.committers), _reported(records, commits)
    diffs = _diffs(commits, [write.call.at for write in records.writes])
    found = []
    for done, (_, commit) in enumerate(commits):
        progress("Tracing commits", done, len(commits))
        made = dict.fromkeys(reported.get(commit.hash, ()), "reported")
        for call in makers.at_its_time(commit):
            made.setdefault(call, "author_time")
        found.append((commit, made, matcher.match(commit, next(diffs), {c.session for c in made})))
    for commit, made, trial in found:
        matches = matcher.standing(commit, trial)
        writers = {match.write.call.session for match in matches}
        for call, method in makers.others(commit, writers, bool(made)):
            made.setdefault(call, method)
        yield Sources(commit, made, matches)


def sources_table(records: Records, repos: list[str], progress: Progress) -> pa.Table:
    traced = trace(records, repos, Matcher(records.writes), progress)
    return pa.Table.from_pylist([row for sources in traced for row in _rows(sources)], SOURCES)


def _rows(sources: Sources) -> Iterator[dict[str, Any]]:
    methods = {(call.call_id, call.capture): method for call, method in sources.makers.items()}
    by_call: defaultdict[tuple[str, str], list[Match]] = defaultdict(list)
    for match in sources.matches:
        by_call[match.write.call.call_id, match.write.call.capture].append(match)
    for call_id, capture in dict.fromkeys([*methods, *by_call]):
        matches = by_call[call_id, capture]
        written = "copied" if all(match.copied for match in matches) else "content"
        yield {
            "git_commit": sources.commit.hash,
            "call_id": call_id,
            "capture": capture,
            "method": methods.get((call_id, capture), written),
            "lines": sum(len(match.added) for match in matches),
            "removed_lines": sum(match.removed for match in matches),
            "files": [
                {"path": match.path, "written": _text(match.write.path), "lines": len(match.added)}
                for match in matches
            ],
        }


def _text(path: str) -> str:
    return path.encode(errors="replace").decode()


def _reported(records: Records, commits: list[tuple[str, Commit]]) -> dict[str, list[Call]]:
    hashes = sorted(commit.hash for _, commit in commits)
    found = defaultdict(list)
    for short, call in records.reports:
        start = bisect_left(hashes, short)
        fitting = [one for one in hashes[start : start + 2] if one.startswith(short)]
        if len(fitting) == 1:
            found[fitting[0]].append(call)
    return found


def _diffs(commits: list[tuple[str, Commit]], times: list[float]) -> Iterator[list[FileDiff]]:
    """For each commit in turn. Empty where no write can be in it, or Git cannot tell."""
    present = {commit.hash for _, commit in commits}
    wanted: defaultdict[str, dict[str, None]] = defaultdict(dict)
    undated = bool(times) and times[0] < 0
    for repo, commit in commits:
        first = bisect_left(times, commit.authored - _COMMITTED_WITHIN)
        follows = undated or (first < len(times) and times[first] <= commit.committed + SLACK)
        # Git would take a shallow clone's oldest commit to have added every file.
        if follows and present.issuperset(commit.parents):
            wanted[repo][commit.hash] = None
    for repo in [repo for repo in wanted if is_partial(repo)]:
        warnings.warn(f"{repo}: a partial clone, so no lines are matched to calls", stacklevel=2)
        del wanted[repo]
    readers = {repo: read_diffs(repo, list(hashes)) for repo, hashes in wanted.items()}
    for repo, commit in commits:
        yield next(readers[repo]) if commit.hash in wanted.get(repo, ()) else []
