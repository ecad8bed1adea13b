"""The files of messages that passed the gate."""

from dataclasses import dataclass
from pathlib import Path

from channelkit.store.table import Table


@dataclass(frozen=True, slots=True)
class AttachmentRow:
    seq: int
    bridge: str
    chat: str
    message_id: str
    file_id: str
    kind: str
    name: str
    mime: str
    size: int
    eager: bool
    path: str
    problem: str
    id: int | None = None
    transcript: str = ""
    unheard: str = ""
    to_hear: bool = False

    @property
    def is_awaited(self) -> bool:
        return self.eager and not self.path and not self.problem


class Attachments(Table[AttachmentRow]):
    name, row = "attachments", AttachmentRow

    def of_event(self, seq: int) -> list[AttachmentRow]:
        return self._where("seq = ? ORDER BY id", seq)

    def of_message(self, bridge: str, chat: str, message_id: str) -> list[AttachmentRow]:
        return self._where("bridge = ? AND chat = ? AND message_id = ? ORDER BY id", bridge, chat, message_id)

    def with_file_id(self, file_id: str) -> list[AttachmentRow]:
        return self._where("file_id = ? ORDER BY id DESC", file_id)

    def next_to_hear(self) -> AttachmentRow | None:
        return self._first("to_hear ORDER BY seq, id")

    def await_hearing(self, seq: int) -> bool:
        return self._first("to_hear AND seq = ?", seq) is not None

    def record_hearing(self, file: AttachmentRow, transcript: str, unheard: str) -> bool:
        """False if an edit has removed the file meanwhile."""
        query = (
            "UPDATE attachments SET to_hear = 0, transcript = ?, unheard = ? WHERE id = ? AND file_id = ? AND to_hear"
        )
        return bool(self._write(query, transcript, unheard, file.id, file.file_id))

    def paths(self) -> set[str]:
        return set(self._column("SELECT path FROM attachments WHERE path != ''"))

    def add(self, file: AttachmentRow) -> None:
        self._insert(file)

    def delete_of_event(self, seq: int) -> None:
        """The next sweep deletes their files."""
        self._write("DELETE FROM attachments WHERE seq = ?", seq)

    def record_download(self, file: AttachmentRow, *, path: str = "", problem: str = "") -> None:
        self._write("UPDATE attachments SET path = ?, problem = ? WHERE id = ?", path, problem, file.id)

    def follow_move(self, folder: Path) -> None:
        for file in self._where("path != '' AND instr(path, ?) != 1", f"{folder}/"):
            if (before := Path(file.path)).parent.name == folder.name:
                self.record_download(file, path=str(folder / before.name))
