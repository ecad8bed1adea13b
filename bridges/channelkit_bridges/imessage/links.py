"""Messages sends a link at either end of a text as a row of its own, for the preview. This puts them together."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from channelkit import Message
from channelkit_bridges.imessage import echoes
from channelkit_bridges.imessage.rows import Row

# Other readers of the database have seen the rows appear up to 2 s apart.
WAIT_S = 2
FARTHEST_DATES_S = 3


def grouped(rows: Iterable[Row]) -> list[list[Row]]:
    """In the order of each group's first row."""
    groups: list[list[Row]] = []
    latest: dict[object, list[Row]] = {}
    for row in rows:
        # In the self-chat, either copy of each row may be the one that is kept.
        writer = (row.chat, row.is_imessage, row.chat.partner if row.chat and row.from_me else row.handle)
        if writer in latest and _continues(latest[writer][-1], row):
            latest[writer].append(row)
        else:
            latest[writer] = [row]
            groups.append(latest[writer])
    return groups


def _continues(earlier: Row, row: Row) -> bool:
    is_split = (earlier.is_link_preview or row.is_link_preview) and abs(row.at - earlier.at) <= FARTHEST_DATES_S
    is_order = not row.is_link_preview and echoes.is_order(row.text or "")
    return is_split and not (earlier.edited_at or row.edited_at or is_order)


def joined(parts: Sequence[Message]) -> Message:
    whole = parts[0]
    for part in parts[1:]:
        # On some systems the text keeps the address too.
        is_repeat = part.text.strip() in (word.rstrip(".,;:!?") for word in whole.text.split())
        whole = replace(
            whole,
            text=whole.text if is_repeat and "://" in part.text else "\n".join(filter(None, [whole.text, part.text])),
            attachments=whole.attachments + part.attachments,
            bot=whole.bot or part.bot,
            reply_to=whole.reply_to or part.reply_to,
        )
    return whole
