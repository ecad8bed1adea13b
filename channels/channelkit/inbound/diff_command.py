"""The chat command `/diff`, which sends an approver a summary of a project's uncommitted changes, and the patch."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.errors import ChannelError
from channelkit.api.messages import Outgoing
from channelkit.api.redaction import explain
from channelkit.background import Background
from channelkit.masking import masked
from channelkit.outbound import file_rules, uncommitted
from channelkit.outbound.composing import MOST_PARTS, parts
from channelkit.outbound.file_rules import FileRulesBuilder
from channelkit.outbound.literal import one_line, visible
from channelkit.outbound.outbox import Outbox
from channelkit.outbound.rich_text import RichText
from channelkit.outbound.uncommitted import UncommittedChanges
from channelkit.sessions.session import Session
from channelkit.store.outbox import SendGate
from channelkit.store.store import Store

FILE_NAME = "uncommitted.diff"
MOST_LISTED = 20


@dataclass(frozen=True, slots=True)
class DiffCommand:
    """Answers `/diff` in the background, since git can be slow."""

    _store: Store
    _rules_builder: FileRulesBuilder
    _outbox: Outbox
    _spool: Path
    _background: Background
    _under_way: set[tuple[int, str, str]] = field(default_factory=set)

    def start(self, session: Session, handle: BridgeHandle, chat: str, gate: SendGate = "approvers_chat") -> None:
        """Begins to answer, once the current commit is on disk. `chat` is an approver's private one or, with the gate
        `approver`, their ID.
        """
        self._store.after_commit(lambda: self._background.spawn(self._answer(session, handle, chat, gate)))

    async def _answer(self, session: Session, handle: BridgeHandle, chat: str, gate: SendGate) -> None:
        asked = (session.seq, handle.name, chat)
        if asked in self._under_way:
            return
        self._under_way.add(asked)
        like = Outgoing(chat)
        env = session.connections[0].client.env if session.connections else handle.env
        try:
            rules = self._rules_builder.of(session, env)
            changes = await asyncio.to_thread(uncommitted.read, rules, env)
            patch = await asyncio.to_thread(lambda: visible(masked(changes.patch).replace("\r\n", "\n")))
            messages = [
                *parts(handle, RichText(_summary(session, rules.project, changes)), like),
                *self._showing(handle, patch, like),
            ]
        except (ChannelError, OSError) as error:
            messages = [replace(like, text=f"The changes in “{session.name}” cannot be shown: {explain(error)}.")]
        finally:
            self._under_way.discard(asked)
        await self._store.commit_with_retries(partial(self._outbox.add, handle, messages, gate, session=session.seq))

    def _showing(self, handle: BridgeHandle, patch: str, like: Outgoing) -> Iterator[Outgoing]:
        """Yields the patch as a file if the bridge can send it, and otherwise as a few messages."""
        content = patch.encode()
        if 0 < len(content) <= handle.bridge.limits.file_bytes:
            path = file_rules.spool_path(self._spool, FILE_NAME)
            path.write_bytes(content)
            yield replace(like, file=path)
        elif patch:
            pieces = parts(handle, RichText(patch).styled("pre", "diff"), like)
            yield from islice(pieces, MOST_PARTS)
            if next(pieces, None):
                yield replace(like, text="The rest of the patch is too long for this chat.")


def _summary(session: Session, checkout: Path, changes: UncommittedChanges) -> str:
    files = changes.files
    added, removed = (sum(int(each[column]) for each in files if each[column] != "-") for column in (0, 1))
    if files:
        noun = "file" if len(files) == 1 else "files"
        state = f"uncommitted changes in {len(files)} {noun}: +{added:,} −{removed:,}"
    elif changes.leaves_something_out:
        state = "no uncommitted changes that can be shown."
    else:
        state = "no uncommitted changes."
    where = "" if checkout == Path(session.saved.cwd) else f", in the worktree {one_line(checkout.name, 100)},"
    lines = [f"“{session.name}”{where} has {state}"]
    lines += [
        f"{one_line(masked(name), 100)}  {'binary' if plus == '-' else f'+{plus} −{minus}'}"
        for plus, minus, name in files[:MOST_LISTED]
    ]
    if len(files) > MOST_LISTED:
        lines.append(f"{len(files) - MOST_LISTED:,} more in the patch.")
    if changes.refused:
        lines.append(_left_out(changes.refused, "they may hold secrets"))
    if changes.repositories:
        lines.append(_left_out(changes.repositories, "they are submodules or other repositories"))
    if changes.too_large:
        lines.append(f"{changes.too_large:,} left out, since they are too large or there are too many.")
    if changes.not_comparable:
        why = "they are only staged, are marked for git to overlook, use a git filter, or have become folders"
        lines.append(f"{changes.not_comparable:,} left out, since {why}.")
    return "\n".join(lines)


def _left_out(names: list[str], why: str) -> str:
    listed = ", ".join(one_line(masked(name), 100) for name in names[:MOST_LISTED])
    more = ", …" if len(names) > MOST_LISTED else ""
    return f"{len(names):,} left out, since {why}: {listed}{more}"
