"""The bridge's part of `doctor`."""

import contextlib
from collections.abc import Mapping

from channelkit import ChannelError, Finding
from channelkit_bridges.github.api import Api
from channelkit_bridges.github.failures import about_listing
from channelkit_bridges.github.poller import kinds
from channelkit_bridges.github.settings import NO_REPOS, GitHubSettings


async def problems_with(repo: str, api: Api, settings: GitHubSettings) -> list[str]:
    """Tries each list that is polled. Only a post would show whether the token may write."""
    problems = []
    for kind in kinds(settings):
        try:
            await api.get(f"/repos/{repo}/{kind.path}?per_page=1")
        except ChannelError as error:
            problems.append(about_listing(repo, error))
    return list(dict.fromkeys(problems))


async def findings(settings: GitHubSettings, env: Mapping[str, str]) -> list[Finding]:
    try:
        async with contextlib.aclosing(Api(settings.api_url, env)) as api:
            owner = await api.identify()
            found = [Finding("ok", f"GitHub accepts the token of @{owner.name}, whose ID is {owner.id}")]
            for repo in settings.repos:
                problems = [Finding("problem", text) for text in await problems_with(repo, api, settings)]
                found += problems or [Finding("ok", f"{repo} can be read")]
    except ChannelError as error:
        return [Finding("problem", str(error))]
    return found if settings.repos else [*found, Finding("problem", NO_REPOS)]
