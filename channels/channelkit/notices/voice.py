"""What a person is told about their voice note. Everything here works within a change."""

from channelkit.masking import masked
from channelkit.notices.owing import owe
from channelkit.store.attachments import AttachmentRow
from channelkit.store.outbox import topic_about
from channelkit.store.store import Store

LONGEST_ECHO = 1500


def transcribed(store: Store, note: AttachmentRow, transcript: str) -> None:
    """The speaker reads what Claude will, and so can correct it."""
    words = masked(transcript)
    if len(words) > LONGEST_ECHO:
        words = f"{words[:LONGEST_ECHO]}…"
    _owe(store, note, f"Heard: “{words}”")


def not_transcribed(store: Store, note: AttachmentRow, why: str) -> None:
    _owe(store, note, f"Claude gets your voice note as a file that it cannot hear, so type what matters: {why}.")


def _owe(store: Store, note: AttachmentRow, text: str) -> None:
    if note.chat:
        owe(store, "voice_note", f"{note.bridge}:{note.chat}", text, topic=topic_about([note.seq]))
