"""`channelkit setup github`."""

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import ValidationError

from channelkit import Author, Guide, Misconfigured
from channelkit_bridges.github.api import Api
from channelkit_bridges.github.checks import problems_with
from channelkit_bridges.github.remotes import repo_here
from channelkit_bridges.github.settings import NO_REPOS, GitHubSettings

if TYPE_CHECKING:
    from channelkit_bridges.github import GitHubBridge

_STEPS = """\
Create a fine-grained token at https://{site}/settings/personal-access-tokens/new
Choose the repository's owner as the resource owner, select only {repos}, and give it these repository permissions:
  Actions:        Read-only
"""
_FOR_COMMENTS = """\
  Issues:         {level}
  Pull requests:  {level}
"""


async def set_up(bridge: "GitHubBridge", guide: Guide) -> None:
    before = bridge.settings
    api_url = _checked(before, api_url=guide.given("api-url") or before.api_url).api_url
    named = tuple(guide.ask("repo", repo_here(api_url) or ",".join(before.repos) or None).replace(",", " ").split())
    if not named:
        raise Misconfigured(NO_REPOS)
    settings = _checked(before, api_url=api_url, repos=before.repos + named)
    comment = guide.confirm("comment", before.comment)
    settings = _checked(settings, comment=comment, reply_to=guide.ask("reply-to", before.reply_to))

    owner = await guide.sign_in(lambda env: _try(settings, named, env), _steps(settings))
    changed = {key: getattr(settings, key) for key in ("api_url", "reply_to")}
    changed = {key: value for key, value in changed.items() if value != getattr(before, key)}
    guide.save_settings({"repos": list(settings.repos), "comment": comment, **changed})
    guide.say(f"The token is @{owner.name}'s. Watching {', '.join(settings.repos)}.")
    if settings.trigger:
        _admit(bridge, guide, owner)
    if not settings.reply_to:
        guide.say("Answers go to an approver's chat, if there is one. To choose the chat, run this with --reply-to.")
    if comment:
        guide.say("Each post needs an approver's yes, so the session must also have a chat bridge.")


def _checked(settings: GitHubSettings, **changes: object) -> GitHubSettings:
    """Nothing is saved until the token has been tried, since a table is enough to have the bridge started."""
    try:
        return GitHubSettings.model_validate(settings.model_dump() | changes)
    except ValidationError as error:
        raise Misconfigured(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _steps(settings: GitHubSettings) -> str:
    site = urlsplit(settings.api_url).netloc.removeprefix("api.")
    more = _FOR_COMMENTS.format(level="Read and write" if settings.comment else "Read-only") if settings.trigger else ""
    return _STEPS.format(site=site, repos=", ".join(settings.repos)) + more


async def _try(settings: GitHubSettings, repos: tuple[str, ...], env: Mapping[str, str]) -> Author:
    async with contextlib.aclosing(Api(settings.api_url, env)) as api:
        owner = await api.identify()
        if problems := [problem for repo in repos for problem in await problems_with(repo, api, settings)]:
            raise Misconfigured(" | ".join(problems))
        return owner


def _admit(bridge: "GitHubBridge", guide: Guide, owner: Author) -> None:
    command = f"channelkit access {bridge.name} allow"
    if guide.confirm("allow-owner", True):
        guide.admit(owner.id)
        guide.say(f"@{owner.name} (ID {owner.id}) may ask with {bridge.settings.trigger} in a comment.")
        guide.say(f"To let someone else ask, give their numeric ID: {command} ID")
        return
    guide.say(f"To let @{owner.name} ask in comments: {command} {owner.id}")
