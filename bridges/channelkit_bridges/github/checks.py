"""Checks that GitHub accepts the token and lets it read each repository, for `channelkit doctor` and `setup`."""

import contextlib
from collections.abc import Mapping

from channelkit import ChannelError, Finding
from channelkit_bridges.github.api import GitHubClient
from channelkit_bridges.github.failures import describe_poll_error
from channelkit_bridges.github.poller import feed_classes
from channelkit_bridges.github.settings import NO_REPOS_MESSAGE, GitHubSettings


async def problems_with(repo: str, api: GitHubClient, settings: GitHubSettings) -> list[str]:
    """Tries each list that the bridge polls in this repository, and returns the distinct problems.

    It cannot tell whether the token may write, because only a real post would show that.
    """
    problems = []
    for feed_class in feed_classes(settings):
        try:
            await api.get(f"/repos/{repo}/{feed_class.path}?per_page=1")
        except ChannelError as error:
            problems.append(describe_poll_error(repo, error))
    return list(dict.fromkeys(problems))


async def check_github(settings: GitHubSettings, env: Mapping[str, str]) -> list[Finding]:
    """Returns `doctor`'s findings about the token and about each repository."""
    try:
        async with contextlib.aclosing(GitHubClient(settings.api_url, env)) as api:
            owner = await api.identify()
            findings = [Finding("ok", f"GitHub accepts the token of @{owner.name}, whose ID is {owner.id}")]
            for repo in settings.repos:
                problems = [Finding("problem", text) for text in await problems_with(repo, api, settings)]
                findings += problems or [Finding("ok", f"{repo} can be read")]
    except ChannelError as error:
        return [Finding("problem", str(error))]
    if not settings.repos:
        findings.append(Finding("problem", NO_REPOS_MESSAGE))
    return findings
