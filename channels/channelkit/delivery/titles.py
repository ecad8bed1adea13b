"""Gives an alert the one line by which overviews, notices and cards name it."""

LONGEST_TITLE = 160


def title_of(given: str, text: str) -> str:
    """Returns the title that the alert's bridge has given it, or else the first line of its text.

    If that line only opens some indented JSON, it returns the start of the JSON as one line.
    """
    title = given or text.lstrip()
    if not given and title.partition("\n")[0].strip() in ("{", "[", "[{"):
        title = " ".join(title[: 4 * LONGEST_TITLE].split())
    return title[:LONGEST_TITLE].partition("\n")[0]
