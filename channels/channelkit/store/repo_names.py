"""Remembers the names that each repository has had, so that its alerts still find their checkout after a rename.

A checkout's remote keeps the old name until someone changes it, and git goes on working, since the host redirects.
"""

from functools import cached_property

from channelkit.api.bounded import BoundedDict
from channelkit.store.bridge_data import NoteTable
from channelkit.store.commits import Commits

MOST_REPOS = 500
MOST_NAMES_OF_ONE = 5
_NOTE = "", "repository names"


class RepoNames:
    """The names of the repositories that alerts have been about. Each name is an `owner/name` in lower case."""

    def __init__(self, notes: NoteTable, commits: Commits) -> None:
        self._notes = notes
        self._commits = commits

    def learn(self, source: str, repo_id: str, names: list[str]) -> None:
        """Records the names that a source gives for a repository, of which the present one is last.

        Call this inside `Store.commit`.
        """
        key = f"{source}\x1f{repo_id}"
        before = self._by_id.get(key, [])
        after = [*(each for each in before if each not in names), *dict.fromkeys(names)][-MOST_NAMES_OF_ONE:]
        if after == before:
            return
        # Once another repository has taken a former name, the host no longer redirects it.
        for other, its_names in self._by_id.items():
            if other.startswith(f"{source}\x1f") and names[-1] in its_names[:-1]:
                its_names.remove(names[-1])
        self._by_id[key] = after
        self._commits.on_rollback(self._read_again)
        self._notes.put(*_NOTE, dict(self._by_id))
        self._read_again()

    def names_of(self, repo: str) -> list[str]:
        """Returns this name, followed by the other names that its repository has had."""
        return [repo, *(former for former, present in self.renamed.items() if present == repo)]

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The present name of each renamed repository, by each of its former names."""
        return {former: names[-1] for names in self._by_id.values() for former in names[:-1]}

    @cached_property
    def _by_id(self) -> BoundedDict[str, list[str]]:
        return BoundedDict(MOST_REPOS, self._notes.get(*_NOTE, {}))

    def _read_again(self) -> None:
        for name in ("renamed", "_by_id"):
            vars(self).pop(name, None)
