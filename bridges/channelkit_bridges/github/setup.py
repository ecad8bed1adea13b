"""The steps of `channelkit setup github`.

They ask which repositories to watch, offering the one in the current folder, and try a token on them. Then they save
the settings, and offer to let the token's owner ask Claude in comments.
"""

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import ValidationError

from channelkit import Author, Guide, Misconfigured
from channelkit_bridges.github import checkout
from channelkit_bridges.github.api import GitHubClient
from channelkit_bridges.github.checks import problems_with
from channelkit_bridges.github.settings import NO_REPOS_MESSAGE, GitHubSettings

if TYPE_CHECKING:
    from channelkit_bridges.github import GitHubBridge

_TOKEN_HELP = """\
Create a fine-grained token at https://{site}/settings/personal-access-tokens/new
Choose the repository's owner as the resource owner, select only {repos}, and give it these repository permissions:
  Actions:        Read-only
"""
_TOKEN_HELP_FOR_COMMENTS = """\
  Issues:         {level}
  Pull requests:  {level}
"""
_TWO_ANSWERS = (
    "Warning: {workflow} runs Anthropic's GitHub Action, so both will answer a comment with {trigger} in it. "
    'To keep them apart, set another trigger under [github] in config.toml, such as trigger = "/channelkit".'
)


async def set_up(bridge: "GitHubBridge", guide: Guide) -> None:
    # The answers are validated as they come, but are saved only once the token works. A `[github]` table in
    # config.toml is enough to have the bridge started.
    before = bridge.settings
    api_url = _with_changes(before, api_url=guide.given("api-url") or before.api_url).api_url
    repo_here = checkout.repo(api_url, bridge.env)
    default_repos = repo_here or ",".join(before.repos) or None
    named_repos = tuple(guide.ask("repo", default_repos).replace(",", " ").split())
    if not named_repos:
        raise Misconfigured(NO_REPOS_MESSAGE)
    settings = _with_changes(before, api_url=api_url, repos=before.repos + named_repos)
    comment = guide.confirm("comment", before.comment)
    settings = _with_changes(settings, comment=comment, reply_to=guide.ask("reply-to", before.reply_to))

    owner = await guide.sign_in(lambda env: _try_token(settings, named_repos, env), _token_help(settings))
    values: dict[str, object] = {"repos": list(settings.repos), "comment": comment}
    if settings.api_url != before.api_url:
        values["api_url"] = settings.api_url
    if settings.reply_to != before.reply_to:
        values["reply_to"] = settings.reply_to
    guide.save_settings(values)
    guide.say(f"The token belongs to @{owner.name}. channelkit will watch {', '.join(settings.repos)}.")
    if settings.trigger:
        _offer_to_admit(bridge, guide, owner)
    if settings.trigger and repo_here.lower() in map(str.lower, settings.repos):
        for workflow in checkout.workflows_that_answer(settings.trigger, bridge.env):
            guide.say(_TWO_ANSWERS.format(workflow=workflow, trigger=settings.trigger))
    if not settings.reply_to:
        guide.say("Answers go to an approver's chat, if there is one. To choose the chat, run this with --reply-to.")
    if comment:
        guide.say("An approver must allow each post, so the session also needs a chat bridge.")


def _with_changes(settings: GitHubSettings, **changes: object) -> GitHubSettings:
    """Returns a changed copy of the settings. Raises `Misconfigured` if a new value is invalid."""
    try:
        return GitHubSettings.model_validate(settings.model_dump() | changes)
    except ValidationError as error:
        raise Misconfigured(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _token_help(settings: GitHubSettings) -> str:
    """Returns the instructions for creating a token with the least permissions that these settings need."""
    site = urlsplit(settings.api_url).netloc.removeprefix("api.")
    text = _TOKEN_HELP.format(site=site, repos=", ".join(settings.repos))
    if settings.trigger:
        text += _TOKEN_HELP_FOR_COMMENTS.format(level="Read and write" if settings.comment else "Read-only")
    return text


async def _try_token(settings: GitHubSettings, repos: tuple[str, ...], env: Mapping[str, str]) -> Author:
    """Returns the owner of the token in `env`. Raises `Misconfigured` if it cannot read one of the repositories."""
    async with contextlib.aclosing(GitHubClient(settings.api_url, env)) as api:
        owner = await api.identify()
        problems = []
        for repo in repos:
            problems += await problems_with(repo, api, settings)
        if problems:
            raise Misconfigured(" | ".join(problems))
        return owner


def _offer_to_admit(bridge: "GitHubBridge", guide: Guide, owner: Author) -> None:
    command = f"channelkit access {bridge.name} allow"
    if guide.confirm("allow-owner", True):
        guide.admit(owner.id)
        guide.say(f"@{owner.name} (ID {owner.id}) may ask with {bridge.settings.trigger} in a comment.")
        guide.say(f"To let someone else ask, give their numeric ID: {command} ID")
    else:
        guide.say(f"To let @{owner.name} ask in comments: {command} {owner.id}")
