"""The github bridge, which brings Claude failed workflow runs and comments, and can post Claude's replies.

It polls GitHub's REST API, so it needs a token but no public address. The modules that use aiohttp and gidgethub are
imported only when they are needed, because they are slow to load.
"""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from channelkit import Bridge, Finding, Guide, Limits, Misconfigured, Outgoing, Question, Retry
from channelkit_bridges.github.settings import ALERT_SENDER, NO_REPOS_MESSAGE, TOKEN_VARIABLE, GitHubSettings

if TYPE_CHECKING:
    from channelkit_bridges.github.api import GitHubClient
    from channelkit_bridges.github.poller import GitHubPoller
    from channelkit_bridges.github.posting import CommentPoster


class GitHubBridge(Bridge):
    """Starts and stops the polling of GitHub, posts replies, and offers the steps of `setup` and `doctor`."""

    name = "github"
    instructions = (
        "failed workflow runs (file_path is a job's log; lines after > are its output), and comments. "
        "A reply to a comment may be posted in public: put nothing private in it."
    )
    # GitHub allows 65,536 characters in a comment. Some are kept free for the hidden marker that starts each post.
    limits = Limits(text=65_000)
    credentials = (TOKEN_VARIABLE,)
    questions = (
        Question("repo", "The repository to watch, as OWNER/NAME (separate several with commas)"),
        Question("comment", "May Claude post comments, if an approver allows each one?", "yes_no"),
        Question("token", "The personal access token", "secret", TOKEN_VARIABLE),
        Question("reply-to", "The private chat for Claude's answers, such as telegram:111 (empty for none)"),
        Question("allow-owner", "Let the token's owner ask Claude in comments?", "yes_no"),
        Question("api-url", "For GitHub Enterprise: the address of its REST API"),
    )
    settings: GitHubSettings
    _api: "GitHubClient | None" = None
    _poller: "GitHubPoller | None" = None
    _poster: "CommentPoster | None" = None

    async def connect(self) -> str:
        from channelkit_bridges.github.api import GitHubClient
        from channelkit_bridges.github.poller import GitHubPoller
        from channelkit_bridges.github.posting import CommentPoster

        if not self.settings.repos:
            raise Misconfigured(NO_REPOS_MESSAGE)
        self._api = GitHubClient(self.settings.api_url, self.env, self.core.monotonic)
        owner = await self._api.identify()
        self._poster = CommentPoster(self._api, self.core, owner.id)
        self._poller = GitHubPoller(self._api, self.core, self.settings)
        await self._poller.prepare_cursors()
        return f"@{owner.name} watches {', '.join(self.settings.repos)}"

    async def run(self) -> None:
        assert self._poller
        await self._poller.run()

    async def close(self) -> None:
        api = self._api
        self._api = self._poller = self._poster = None
        if api:
            await api.aclose()

    def trusted_senders(self) -> Collection[str]:
        return (ALERT_SENDER,)

    def is_id(self, text: str, *, of_a_room: bool) -> bool:
        return not of_a_room and text.isdecimal()

    def companions(self) -> Collection[str]:
        return [self.settings.reply_bridge] if self.settings.reply_to else []

    def escalation_chats(self) -> Collection[str]:
        return self.settings.escalate_to

    def may_publish(self) -> bool:
        return self.settings.comment

    async def publish(self, message: Outgoing) -> str:
        if not self._poster:
            raise Retry("GitHub is not connected")
        return await self._poster.post(message)

    def welcome(self) -> str:
        or_comment = f", or write {self.settings.trigger} in a comment" if self.settings.trigger else ""
        return f"GitHub: wait for a workflow run to fail{or_comment}."

    async def setup(self, guide: Guide) -> None:
        from channelkit_bridges.github.setup import set_up

        await set_up(self, guide)

    async def check(self) -> Sequence[Finding]:
        from channelkit_bridges.github.checks import check_github

        return await check_github(self.settings, self.env)
