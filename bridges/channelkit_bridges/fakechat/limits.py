"""Holds the limits that the chat page's modules enforce. Lengths of text are in characters.

No outside service imposes them. `FILE_BYTES` follows the official fakechat plugin, and the others are our choice.
"""

FILE_BYTES = 50 * 2**20
"""The largest file that Claude may send, and the largest total for the files in one upload."""
MOST_FILES = 10
"""The most files in one upload."""
UPLOADS_AT_ONCE = 4
"""Further uploads wait until one of these has finished."""

LONGEST_TEXT = 1_000_000
"""The longest message that a client may send."""
LONGEST_ID = 100
"""The longest message ID that a client may send."""
FRAME_BYTES = 8 * 2**20
"""The largest WebSocket message, and the largest total for the text fields of one upload."""
MOST_BUTTONS = 50
"""The most buttons under one message."""
TYPING_S = 5
"""How long the page shows that Claude is working, unless the hub tells it again."""

LONGEST_MARKDOWN = 100_000
"""A longer reply is not rendered as Markdown. It is shown whole, as plain text."""
MOST_MARKDOWN_TOKENS = 60_000
"""A reply that parses into more tokens is shown as plain text. Each cell of a table takes three, even if empty."""
MARKDOWN_CPU_S = 1
"""A reply that takes longer to parse is shown as plain text."""

MOST_EVENTS = 200
"""The most events on one page of the Activity view, and so the most that can be replayed or cancelled at once."""
LONGEST_SHOWN_EVENT = 200_000
"""An event's dialog cuts off its content, its original body and each reply at this length."""
MOST_SHOWN_REPLIES = 10
"""An event's dialog shows only this many of Claude's latest replies."""
LONGEST_SEARCH_TERM = 500
"""The longest search text or filter value."""
SEARCHES_AT_ONCE = 4
"""Further searches wait until one of these has finished."""
