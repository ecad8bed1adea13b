"""The words of a typed verdict, such as `yes abcde`. `approvals/words.py` decides what a message means.

The patterns are for bridges that must treat a possible verdict with care. They match lower-case text, capture nothing,
and are valid in JavaScript too.
"""

from typing import Literal

MEANINGS: dict[str, Literal["allow", "always", "deny", "answer"]] = {
    "y": "allow",
    "yes": "allow",
    "n": "deny",
    "no": "deny",
    "always": "always",
    "answer": "answer",
}
VERDICT_WORD_PATTERN = f"(?:{'|'.join(MEANINGS)})"
# Claude Code's request IDs have five letters, and never an "l".
REQUEST_ID_PATTERN = "[a-km-z]{5}"
