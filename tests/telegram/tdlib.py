"""The real TDLib, which Telegram's Bot API server is built on. It runs in a process that has no network."""

import contextlib
import json
import subprocess
import sys
from importlib.util import find_spec

_SERVE = """
import sys, tdjson
tdjson.td_execute(b'{"@type": "setLogVerbosityLevel", "new_verbosity_level": 0}')
print("ready", flush=True)
for line in sys.stdin.buffer:
    answer = tdjson.td_execute(line)
    print(answer if isinstance(answer, str) else answer.decode(), flush=True)
"""
_PREFIX = "textEntityType"
_NAMES = {"text_link": "TextUrl", "blockquote": "BlockQuote"}
# The one offline call that checks entities also reads Markdown, so it is given none.
_NO_MARKDOWN = str.maketrans(dict.fromkeys("*_~|`[]", "x"))


class Refused(Exception):
    pass


class TdLib:
    def __init__(self, process):
        self._process = process

    @classmethod
    @contextlib.contextmanager
    def started(cls):
        """None if it cannot be had."""
        if not find_spec("tdjson"):
            yield None
            return
        command = ["unshare", "--map-root-user", "--net", sys.executable, "-X", "utf8", "-c", _SERVE]
        try:
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except FileNotFoundError:
            yield None
            return
        with process:
            yield cls(process) if process.stdout.readline() else None

    def kept(self, text, entities):
        """The entities as TDLib passes them on: cut where they overlap, and less those it cannot nest."""
        given = [
            {
                "offset": each["offset"],
                "length": each["length"],
                "type": {"@type": _PREFIX + _NAMES.get(each["type"], each["type"].title()), "url": each.get("url")},
            }
            for each in entities
        ]
        return self._entities("parseMarkdown", {"text": text.translate(_NO_MARKDOWN), "entities": given})

    def detected(self, text):
        """The links, commands, mentions and tags that it finds by itself."""
        return self._entities("getTextEntities", text)

    def _entities(self, call, text):
        self._process.stdin.write(json.dumps({"@type": call, "text": text}).encode() + b"\n")
        self._process.stdin.flush()
        answer = json.loads(self._process.stdout.readline())
        if answer["@type"] == "error":
            raise Refused(answer["message"])
        return [each | {"type": each["type"]["@type"].removeprefix(_PREFIX)} for each in answer["entities"]]
