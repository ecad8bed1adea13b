"""Writes a version-8 database with a row in every table: `python -m tests.compatibility.version_8 PATH`.

It uses no code of the product, and must never change: it stands for what users of 0.2 have on disk.
"""

import json
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

MIGRATIONS = sorted((Path(__file__).parents[2] / "channels/channelkit/store/migrations").glob("00[1-8]_*.sql"))
STATES = ("stored", "pushed", "seen", "answered", "unconfirmed", "expired")
LONG_TEXT = "long " * 2000
ALERT, ASKED, CANCELLED = "disk full", "deploy?", "never mind"


def write(path):
    """Returns the `seq` of each event by its content."""
    now = time.time()
    first = int(now * 1e6)
    seqs = {text: first + offset for offset, text in enumerate([*STATES, LONG_TEXT, ALERT, ASKED, CANCELLED], 1)}
    with closing(sqlite3.connect(path)) as db, db:

        def insert(table, **row):
            db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()])

        scripts = ";\n".join(each.read_text() for each in MIGRATIONS)
        db.executescript(f"PRAGMA auto_vacuum = INCREMENTAL; {scripts}; PRAGMA user_version = 8")
        _events(insert, seqs, first, now)
        _session(insert, seqs, first, now)
        _prompts(insert, seqs, first, now)
        spans = [{"style": "bold", "start": 0, "end": 6, "detail": ""}]
        payload = json.dumps({"text": "queued reply", "spans": spans, "kind": "reply", "silent": True})
        lane = {"bridge": "chat", "urgent": 0, "address": "1", "audience": "approvers_chat"}
        insert("outbox", seq=first + 40, batch=first + 40, kind="reply", topic="", payload=payload, **lane)
        insert("feeds", seq=first + 41, bridge="chat", feed="log", key="", entry='{"text": "kept"}')
        insert("notes", bridge="chat", key="cursor", value="41")
        insert("notes", bridge="", key="clock", value=json.dumps([now, now]))
        refused = {"bridge": "chat", "what": "a post", "remedy": "mend it", "first": now, "last": now, "count": 3}
        insert("notes", bridge="", key="refusals", value=json.dumps([refused | {"told_at": now}]))
    return seqs


def _events(insert, seqs, session, now):
    def event(text, **columns):
        blank = dict.fromkeys(("addressed", "digest_key", "part_of", "answer_in", "title"), "")
        zero = dict.fromkeys(("attention", "parts_until", "files_until", "bot", "has_body", "has_files"), 0)
        origin = {"bridge": "chat", "chat": "1", "sender": "1", "user": "Zoë", "message_id": str(seqs[text])}
        content = {"head": text[:8000], "length": len(text), "meta": '{"job": "nightly"}', "tie_name": "api"}
        insert("events", **(blank | zero | origin | content | columns), seq=seqs[text], queued_at=now, sent_at=now)

    for state in STATES:
        event(state, state=state, holder=None if state in ("stored", "expired") else session, pushed_at=now)
        insert("dedupe", bridge="chat", key=f"1\x1f{state}", seq=seqs[state])
    event(CANCELLED, state="expired", given_up="cancelled")
    alert = {"chat": "", "tie_name": "", "repo": "acme/api", "cause": "disk", "kept_until": now + 7 * 86400}
    event(ALERT, **alert, title=ALERT, addressed="ops", answer_in="chat:1", follow_up=2)
    event(ASKED, **alert, title=ASKED, state="seen", holder=session, seen_at=now)
    insert("endings", seq=seqs[ASKED], at=now, text="Not yet.", failure="", silence="There is no text.")

    event(LONG_TEXT, has_body=1, has_files=1)
    insert("bodies", seq=seqs[LONG_TEXT], tail=LONG_TEXT[8000:], original='{"the": "original"}')
    file = {"file_id": "f1", "kind": "voice", "name": "a.ogg", "mime": "audio/ogg", "size": 3, "eager": 0}
    origin = {"bridge": "chat", "chat": "1", "message_id": "9"}
    insert("attachments", seq=seqs[LONG_TEXT], path="", problem="", transcript="hello", **origin, **file)
    insert("replies", seq=session + 20, text="the answer")
    insert("answers", seq=seqs["answered"], reply=session + 20)


def _session(insert, seqs, seq, now):
    inputs = [[f"e{seqs['seen']:x}", "chat:1:1", "chat:1", True, False]]
    before = {"inputs": inputs, "private": False, "tasks": ["t1"], "foreign_tasks": [], "is_current": True}
    ending = {"began_at": now - 9, "inputs": inputs, "unseen": [], "replied_in": [], "spoke": True, "text": "Done."}
    ending |= {"failure": "", "stopped_by": "", "for_away": False, "private_text": ""}
    turn = {"phase": "idle", "began_at": now - 9, "ended_at": now, "inputs": inputs, "tools": {"Bash": 2}}
    turn |= {"private": False, "queued": [], "before": before, "endings": [ending]}
    away = {"bridge": "chat", "chat": "1", "approver": "1", "asked_at": now, "probe": "", "said": "", "shown": True}
    memory = {"name": "api", "given_name": "api", "cwd": "/", "since": now, "repos": ["acme/api"]}
    memory |= {"serves": ["chat"], "listens": ["chat", "local"], "connectors": [], "last_hook": [1, 7]}
    memory |= {"responsive": True, "channel_on": True, "has_hooks": True, "turn": turn, "away": away}
    insert("sessions", seq=seq, identity="gone", memory=json.dumps(memory))
    insert("pushes", seq=seqs["pushed"], session=seq)
    insert("chats", bridge="chat", chat="1", sender="1", room="", parent="", last_session=seq, bound_session="api")


def _prompts(insert, seqs, session, now):
    asked = {"session": session, "session_name": "api", "kind": "permission", "tool_name": "Bash", "description": ""}
    asked |= {"asked_at": now, "event_id": f"e{seqs['seen']:x}", "started_by": "Zoë on chat"}
    decided = {"state": "closed", "verdict": "allow", "actor": "chat:1", "answered_by": "Zoë", "cause": "ran"}
    decided |= {"closed_at": now, "outcome": "allowed by Zoë, done", "rule": "Bash(make *)", "through_hook": 1}
    insert("prompts", seq=session + 30, token="0" * 24, request_id="abcde", preview="make", **asked, **decided)
    insert("inputs", seq=session + 30, input='{"command": "make all"}')
    insert("prompts", seq=session + 31, token="1" * 24, request_id="fghij", preview="ls", **asked)
    call = {"tool_name": "Bash", "fingerprint": "f", "strings": '[["command", "ls", true]]', "of_subagent": 0}
    insert("calls", seq=session + 32, session=session, token="1" * 24, **call)


if __name__ == "__main__":
    write(sys.argv[1])
