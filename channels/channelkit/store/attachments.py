"""The `attachments` table, which has a row for each file of a message that passed the gate."""

from dataclasses import dataclass
from pathlib import Path

from channelkit.store.table import DatabaseTable


@dataclass(frozen=True, slots=True)
class AttachmentRow:
    """One file. The file itself is in the state folder's `inbox`, once it has been downloaded."""

    seq: int
    """The `seq` of its event. A file that came from a platform's history has a number of its own."""
    bridge: str
    chat: str
    message_id: str
    file_id: str
    """What the bridge needs in order to download it."""
    kind: str
    name: str
    mime: str
    size: int
    eager: bool
    """True if it is to be downloaded before Claude gets its message."""
    path: str
    """Where it is on disk. This is empty until it has been downloaded."""
    problem: str
    """Why it cannot be downloaded, if it cannot."""
    id: int | None = None
    transcript: str = ""
    unheard: str = ""
    """Why a voice note could not be transcribed, if it could not."""
    to_hear: bool = False
    """True for a voice note that has yet to be transcribed."""

    @property
    def is_awaited(self) -> bool:
        """True while its event should wait for it to be downloaded."""
        return self.eager and not self.path and not self.problem


class AttachmentTable(DatabaseTable[AttachmentRow]):
    """The queries on attachments."""

    name = "attachments"
    row = AttachmentRow

    def of_event(self, seq: int) -> list[AttachmentRow]:
        return self._where("seq = ? ORDER BY id", seq)

    def of_message(self, bridge: str, chat: str, message_id: str) -> list[AttachmentRow]:
        return self._where("bridge = ? AND chat = ? AND message_id = ? ORDER BY id", bridge, chat, message_id)

    def with_file_id(self, file_id: str) -> list[AttachmentRow]:
        return self._where("file_id = ? ORDER BY id DESC", file_id)

    def next_to_hear(self) -> AttachmentRow | None:
        """Returns the oldest voice note that has yet to be transcribed."""
        return self._first("to_hear ORDER BY seq, id")

    def await_hearing(self, seq: int) -> bool:
        """Returns whether the event has a voice note that has yet to be transcribed."""
        return self._first("to_hear AND seq = ?", seq) is not None

    def record_hearing(self, file: AttachmentRow, transcript: str, unheard: str) -> bool:
        """Stores a voice note's transcript, or why it has none. Returns False if an edit has removed the file
        meanwhile.
        """
        query = (
            "UPDATE attachments SET to_hear = 0, transcript = ?, unheard = ? WHERE id = ? AND file_id = ? AND to_hear"
        )
        return bool(self._write(query, transcript, unheard, file.id, file.file_id))

    def paths(self) -> set[str]:
        return set(self._column("SELECT path FROM attachments WHERE path != ''"))

    def add(self, file: AttachmentRow) -> None:
        self._insert(file)

    def delete_of_event(self, seq: int) -> None:
        """Deletes an event's rows. The files themselves are deleted by the next hourly clean-up."""
        self._write("DELETE FROM attachments WHERE seq = ?", seq)

    def record_download(self, file: AttachmentRow, *, path: str = "", problem: str = "") -> None:
        self._write("UPDATE attachments SET path = ?, problem = ? WHERE id = ?", path, problem, file.id)

    def follow_move(self, folder: Path) -> None:
        """Corrects the stored paths after the state folder has been moved, so that they point into `folder`."""
        for file in self._where("path != '' AND instr(path, ?) != 1", f"{folder}/"):
            before = Path(file.path)
            if before.parent.name == folder.name:
                self.record_download(file, path=str(folder / before.name))
