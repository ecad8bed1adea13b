"""Gives an alert the one line by which overviews, notices and cards name it."""

from channelkit.masking import shorten

LONGEST_TITLE = 160


def title_of(given: str, text: str) -> str:
    """Returns the title that the alert's bridge has given it, or else the first line of its text.

    If that line only opens some indented JSON, it returns the start of the JSON as one line.
    """
    line = (given or text.lstrip()).partition("\n")[0]
    if not given and line.strip() in ("{", "[", "[{"):
        line = " ".join(text.split())
    return shorten(line, LONGEST_TITLE)
