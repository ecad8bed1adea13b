"""The page's limits. It is its own platform, so all but the first are our choice."""

FILE_BYTES = 50 * 2**20
"""Of one file from Claude, as in the official plugin, and of all the files in one upload."""
MOST_FILES = 10
LONGEST_TEXT = 1_000_000
LONGEST_ID = 100
FRAME_BYTES = 8 * 2**20
LONGEST_MARKDOWN = 100_000
"""A longer reply is shown whole, as plain text."""
MOST_MARKDOWN_TOKENS = 60_000
"""A table's cell is three, also an empty one."""
MARKDOWN_CPU_S = 1
LONGEST_SHOWN_EVENT = 200_000
UPLOADS_AT_ONCE = 4
MOST_BUTTONS = 50
TYPING_S = 5
MOST_SHOWN_REPLIES = 10
MOST_EVENTS = 200
"""On one page of Activity, and so in one selection."""
LONGEST_SEARCH_TERM = 500
SEARCHES_AT_ONCE = 4
