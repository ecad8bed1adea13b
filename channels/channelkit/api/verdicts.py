"""The words with which an approver types an answer to a prompt, such as `yes abcde`. Such an answer is a verdict.

`approvals/words.py` decides what a message means. The patterns here are for a bridge that must treat a possible verdict
with care. They match lower-case text, capture nothing, and are valid in JavaScript too.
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
