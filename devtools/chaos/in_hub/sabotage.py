"""Under `--sabotage`, a message is acknowledged once it is written, before its commit."""

import asyncio

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import Message, Receipt
from channelkit.inbound.intake import Intake
from channelkit.store.commits import Change, Commits

# A slow disk is no bug. It keeps the gap open long enough for every kill to fall into it.
COMMIT_TAKES_S = 0.5


def install() -> None:
    for owner, name, replacement in ((Commits, "_gather", _gather_slowly), (Intake, "receive", _receive_hastily)):
        assert hasattr(owner, name), f"{owner.__name__}.{name} has gone, so the sabotage would do nothing"
        setattr(owner, name, replacement)


def _gather_slowly(self: Commits, group: list[Change], **_: int) -> None:
    def commit() -> None:
        if group is self._group:
            self._commit_group()

    asyncio.get_running_loop().call_later(COMMIT_TAKES_S, commit)


async def _receive_hastily(self: Intake, handle: BridgeHandle, message: Message) -> Receipt:
    receipts: list[Receipt] = []
    outcome = self.store.commit(lambda: receipts.append(self._pass_stages(handle, message)))
    # A failure that nobody reads is logged with a traceback, which would fail the run for another reason.
    outcome.add_done_callback(lambda done: done.cancelled() or done.exception())
    if not receipts:
        await outcome
    return receipts[0]
