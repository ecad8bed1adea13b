"""Makes the short line that names an event to a person, as in a task's title or on the page's home screen."""

from channelkit.api.redaction import redact
from channelkit.masking import masked, shorten
from channelkit.outbound.literal import one_line
from channelkit.store.event_rows import EventRow


def of_event(event: EventRow, longest: int) -> str:
    """Returns the event's title or else its first line, with no secrets. It is empty if the event has no text."""
    return of_words(event.title or event.head.strip().partition("\n")[0], longest)


def of_words(words: str, longest: int) -> str:
    """Returns the words with no secrets, as one line that is cut to `longest` characters."""
    return one_line(masked(redact(shorten(words, 10 * longest))), longest)
