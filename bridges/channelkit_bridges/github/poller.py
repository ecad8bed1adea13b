"""The github bridge's main loop, which polls each repository for workflow runs and comments.

A feed reads one list of one repository. If a feed fails, `status` shows its problem, and the other feeds carry on.
"""

import logging

from channelkit import ChannelError, Core, Misconfigured, explain
from channelkit_bridges.github.api import GitHubClient
from channelkit_bridges.github.comments import CommentFeed, ReviewCommentFeed
from channelkit_bridges.github.cursors import FeedCursor, sync_cursors
from channelkit_bridges.github.failures import GitHubRateLimited, describe_poll_error
from channelkit_bridges.github.runs import RunFeed
from channelkit_bridges.github.settings import GitHubSettings

log = logging.getLogger(__name__)

Feed = RunFeed | CommentFeed


def feed_classes(settings: GitHubSettings) -> list[type[Feed]]:
    """Returns the kinds of feed that each repository gets. Comments are read only if there is a trigger."""
    return [RunFeed, CommentFeed, ReviewCommentFeed] if settings.trigger else [RunFeed]


class GitHubPoller:
    """Polls every feed in turn, pauses, and starts again."""

    def __init__(self, api: GitHubClient, core: Core, settings: GitHubSettings) -> None:
        self._api = api
        self._core = core
        self._poll_s = settings.poll_s
        self._feeds = {
            f"{settings.api_url}/repos/{repo.lower()}/{feed_class.path}": feed_class(api, core, settings, repo)
            for repo in settings.repos
            for feed_class in feed_classes(settings)
        }
        """Each feed, by the key under which its cursor is saved."""

    async def prepare_cursors(self) -> None:
        """Gives every feed a cursor. Call it before `run`, and after a first request has read GitHub's clock."""
        await sync_cursors(self._core, list(self._feeds), self._api.server_time)

    async def run(self) -> None:
        """Polls until it is cancelled. Raises `Misconfigured` for what only the user can fix, such as the token."""
        while True:
            self._api.poll_interval_s = 0
            for key, feed in self._feeds.items():
                await self._poll(key, feed)
            await self._core.sleep(max(self._poll_s, self._api.poll_interval_s))

    async def _poll(self, key: str, feed: Feed) -> None:
        """Polls one feed, and shows its problem in `status` or clears the one that was shown."""
        problem = None
        try:
            await feed.poll(FeedCursor(**self._core.recall(key)))
        except GitHubRateLimited as limit:
            # After the wait, polling goes on with the next feed. If it started over, some might never be reached.
            self._core.report(str(limit), topic="rate limit", for_s=limit.after_s)
            await self._core.back_off(1, limit)
            return
        except Misconfigured:
            raise
        except ChannelError as error:
            problem = describe_poll_error(feed.repo, error)
        except Exception as error:
            problem = f"{feed.repo}: {explain(error)}"
            log.exception("polling %s failed", feed.repo)
        self._core.report(problem, topic=key)
