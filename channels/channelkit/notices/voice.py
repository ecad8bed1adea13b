"""The notices that tell a person what became of their recording. Call each function inside `Store.commit`."""

from channelkit.masking import masked
from channelkit.notices.owing import owe
from channelkit.store.attachments import AttachmentRow
from channelkit.store.outbox import topic_about
from channelkit.store.store import Store

LONGEST_ECHO = 1500


def transcribed(store: Store, note: AttachmentRow, transcript: str) -> None:
    """Shows the speaker the words that Claude will read, so that they can correct any mistake."""
    words = masked(transcript)
    if len(words) > LONGEST_ECHO:
        words = f"{words[:LONGEST_ECHO]}…"
    _owe(store, note, f"Heard: “{words}”")


def not_transcribed(store: Store, note: AttachmentRow, why: str) -> None:
    what = "voice note" if note.kind == "voice" else "recording"
    _owe(store, note, f"Your {what} was not transcribed: {why}. Claude cannot hear it, so type what matters.")


def _owe(store: Store, note: AttachmentRow, text: str) -> None:
    if note.chat:
        owe(store, "voice_note", f"{note.bridge}:{note.chat}", text, topic=topic_about([note.seq]))
