"""Failed workflow runs and comments from GitHub. It polls, so it needs a token and no public address."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from channelkit import Bridge, Finding, Guide, Limits, Misconfigured, Outgoing, Question, Retry
from channelkit_bridges.github.settings import ACTIONS, NO_REPOS, TOKEN, GitHubSettings

if TYPE_CHECKING:
    from channelkit_bridges.github.api import Api
    from channelkit_bridges.github.poller import Poller
    from channelkit_bridges.github.posting import Poster


class GitHubBridge(Bridge):
    name = "github"
    instructions = (
        "failed workflow runs (file_path is a job's log; lines after > are its output), and comments. "
        "A reply to a comment may be posted in public: put nothing private in it."
    )
    # GitHub takes 65,536 characters, and a post also carries its marker.
    limits = Limits(text=65_000)
    credentials = (TOKEN,)
    questions = (
        Question("repo", "The repository to watch, as OWNER/NAME (several with commas)"),
        Question("comment", "May Claude post comments, each after an approver's yes?", "yes_no"),
        Question("token", "The personal access token", "secret", TOKEN),
        Question("reply-to", "The private chat for answers, such as telegram:111 (empty for none)"),
        Question("allow-owner", "Let the token's owner ask Claude in comments?", "yes_no"),
        Question("api-url", "For GitHub Enterprise: the address of its REST API"),
    )
    settings: GitHubSettings
    _api: "Api | None" = None
    _poller: "Poller | None" = None
    _poster: "Poster | None" = None

    async def connect(self) -> str:
        from channelkit_bridges.github.api import Api
        from channelkit_bridges.github.poller import Poller
        from channelkit_bridges.github.posting import Poster

        if not self.settings.repos:
            raise Misconfigured(NO_REPOS)
        self._api = Api(self.settings.api_url, self.env, self.core.monotonic)
        owner = await self._api.identify()
        self._poster = Poster(self._api, self.core, owner.id)
        self._poller = Poller(self._api, self.core, self.settings)
        await self._poller.begin()
        return f"@{owner.name} watches {', '.join(self.settings.repos)}"

    async def run(self) -> None:
        assert self._poller
        await self._poller.run()

    async def close(self) -> None:
        api, self._api, self._poller, self._poster = self._api, None, None, None
        if api:
            await api.aclose()

    def trusted_senders(self) -> Collection[str]:
        return (ACTIONS,)

    def companions(self) -> Collection[str]:
        return [self.settings.reply_bridge] if self.settings.reply_to else []

    def may_publish(self) -> bool:
        return self.settings.comment

    async def publish(self, message: Outgoing) -> str:
        if not self._poster:
            raise Retry("GitHub is not connected")
        return await self._poster.post(message)

    def welcome(self) -> str:
        asking = f", or write {self.settings.trigger} in a comment" if self.settings.trigger else ""
        return f"GitHub: wait for a workflow run to fail{asking}."

    async def setup(self, guide: Guide) -> None:
        from channelkit_bridges.github.setup import set_up

        await set_up(self, guide)

    async def check(self) -> Sequence[Finding]:
        from channelkit_bridges.github.checks import findings

        return await findings(self.settings, self.env)
