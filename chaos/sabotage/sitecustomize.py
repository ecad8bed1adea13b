"""On the hub's PYTHONPATH under `--sabotage`: a message is acknowledged once it is written, before its commit."""

import sys

# A slow disk is no bug. It keeps the gap open long enough for every kill to fall into it.
COMMIT_TAKES_S = 0.5

if "channelkit.hub.launch" in sys.orig_argv:
    import asyncio

    from channelkit.inbound.intake import Intake
    from channelkit.store.commits import Commits

    commit = Commits._commit_group

    def commit_slowly(self):
        asyncio.get_running_loop().call_later(COMMIT_TAKES_S, commit, self)

    async def receive_hastily(self, handle, message):
        receipts = []
        outcome = self._store.commit(lambda: receipts.append(self._pass_stages(handle, message)))
        if not receipts:
            await outcome
        return receipts[0]

    Commits._commit_group = commit_slowly
    Intake.receive = receive_hastily
