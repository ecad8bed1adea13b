"""Gives an alert the one line by which overviews, notices and cards name it."""

import string

LONGEST_TITLE = 160
_IN_A_WORD = string.ascii_letters + string.digits + string.punctuation


def title_of(given: str, text: str) -> str:
    """Returns the title that the alert's bridge has given it, or else the first line of its text.

    If that line only opens some indented JSON, it returns the start of the JSON as one line.
    """
    title = given or text.lstrip()
    if not given and title.partition("\n")[0].strip() in ("{", "[", "[{"):
        title = " ".join(title[: 4 * LONGEST_TITLE].split())
    line = title[: LONGEST_TITLE + 1].partition("\n")[0]
    if len(line) <= LONGEST_TITLE:
        return line
    # A word that does not fit is left out, since half of a credential would not be recognised and masked later.
    return (line.rstrip(_IN_A_WORD).rstrip() or line)[:LONGEST_TITLE]
