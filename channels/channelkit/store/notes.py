"""Bridges' own JSON values, such as cursors."""

import json
from typing import Any

from channelkit.store.table import Table


class Notes(Table[None]):
    def get(self, bridge: str, key: str, default: Any) -> Any:
        saved = self._value("SELECT value FROM notes WHERE bridge = ? AND key = ?", bridge, key)
        return default if saved is None else json.loads(saved)

    def put(self, bridge: str, key: str, value: object) -> None:
        if value is None:
            self._write("DELETE FROM notes WHERE bridge = ? AND key = ?", bridge, key)
        else:
            self._write("REPLACE INTO notes VALUES (?, ?, ?)", bridge, key, json.dumps(value))
