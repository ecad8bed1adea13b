"""Reads each list of each repository in turn, and shows what goes wrong with one without stopping the others."""

import logging

from channelkit import ChannelError, Core, Misconfigured, explain
from channelkit_bridges.github import cursors
from channelkit_bridges.github.api import Api
from channelkit_bridges.github.comments import Comments, ReviewComments
from channelkit_bridges.github.cursors import Cursor
from channelkit_bridges.github.failures import Limited, about_listing
from channelkit_bridges.github.runs import Runs
from channelkit_bridges.github.settings import GitHubSettings

log = logging.getLogger(__name__)

Feed = Runs | Comments


def kinds(settings: GitHubSettings) -> list[type[Feed]]:
    return [Runs, Comments, ReviewComments] if settings.trigger else [Runs]


class Poller:
    def __init__(self, api: Api, core: Core, settings: GitHubSettings) -> None:
        self._api, self._core, self._poll_s = api, core, settings.poll_s
        self._feeds = {
            f"{settings.api_url}/repos/{repo.lower()}/{kind.path}": kind(api, core, settings, repo)
            for repo in settings.repos
            for kind in kinds(settings)
        }

    async def begin(self) -> None:
        await cursors.keep_only(self._core, list(self._feeds), self._api.date)

    async def run(self) -> None:
        while True:
            self._api.poll_interval_s = 0
            for key, feed in self._feeds.items():
                await self._poll(key, feed)
            await self._core.sleep(max(self._poll_s, self._api.poll_interval_s))

    async def _poll(self, key: str, feed: Feed) -> None:
        problem = None
        try:
            await feed.poll(Cursor(**self._core.recall(key)))
        except Limited as limit:
            # Going on from here, and not from the top, gives every repository its turn.
            self._core.report(str(limit), topic="rate limit", for_s=limit.after_s)
            await self._core.back_off(1, limit)
            return
        except Misconfigured:
            raise
        except ChannelError as error:
            problem = about_listing(feed.repo, error)
        except Exception as error:
            problem = f"{feed.repo}: {explain(error)}"
            log.exception("polling %s failed", feed.repo)
        self._core.report(problem, topic=key)
