"""The workspace's contents, and the Web API methods over them, with Slack's limits and error codes."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]

TEAM, BOT_USER, BOT_ID = "T1", "UBOT", "BBOT"
LONGEST_TEXT_BYTES = 4000
LONGEST_BLOCKS = 13_000
MOST_BUTTONS = 25
LONGEST_LABEL = 75
_HISTORY = "channels:history"
SCOPE_OF = {
    **dict.fromkeys(("chat.postMessage", "chat.update", "chat.postEphemeral"), "chat:write"),
    **dict.fromkeys(("files.getUploadURLExternal", "files.completeUploadExternal"), "files:write"),
    **dict.fromkeys(("conversations.history", "conversations.replies"), _HISTORY),
    "conversations.open": "im:write",
    "conversations.info": "im:read",
    "files.info": "files:read",
    "reactions.add": "reactions:write",
    "users.info": "users:read",
}
EVENT_SCOPES = ("app_mentions:read", "reactions:read", "groups:history", "im:history", "mpim:history")
_EMOJI = ("+1", "-1", "eyes", "fire", "heart", "rocket", "tada", "thinking_face", "white_check_mark", "x")


class SlackError(Exception):
    """Becomes `ok: false`."""


def _nodes(tree: Any) -> Iterator[Json]:
    for node in tree or ():
        yield node
        yield from _nodes(node.get("elements"))


def shown_text(message: Json) -> str:
    """What a person reads: the blocks' text, or `text` when there are no blocks."""
    texts = [node["text"] for node in _nodes(message.get("blocks")) if node["type"] in ("text", "link")]
    return "".join(texts) if texts else message.get("text", "")


def _is_valid(node: Json) -> bool:
    match node:
        case {"type": "text" | "link", "text": str(text)}:
            return bool(text) and set(node.get("style", ())) <= {"bold", "italic", "strike", "code"}
        case {"type": "button", "text": {"type": "plain_text", "text": str(label)}, "value": str(value)}:
            return 0 < len(label) <= LONGEST_LABEL and len(value) <= 2000
        case {"type": "actions", "elements": list(buttons)}:
            return 0 < len({button["action_id"] for button in buttons}) == len(buttons) <= MOST_BUTTONS
        case {"type": "rich_text", "elements": [_, *_] as containers}:
            return all(each["type"].startswith("rich_text_") for each in containers)
        case {"type": "rich_text_section" | "rich_text_quote" | "rich_text_preformatted", "elements": [_, *_] as inner}:
            return all(each["type"] in ("text", "link") for each in inner)
    return False


def _content(given: Json) -> Json:
    text, blocks = given.get("text", ""), given.get("blocks", [])
    if not (text or blocks):
        raise SlackError("no_text")
    if len(text.encode(errors="replace")) > LONGEST_TEXT_BYTES:
        raise SlackError("msg_too_long")
    if not all(map(_is_valid, _nodes(blocks))):
        raise SlackError("invalid_blocks")
    if len(json.dumps(blocks, ensure_ascii=False)) > LONGEST_BLOCKS:
        raise SlackError("msg_blocks_too_long")
    return {"text": text, "blocks": blocks}


class WebApi:
    """The user `U7` has the direct channel `D7`. The bot is in `channels`."""

    def __init__(self, now: Callable[[], float], announce: Callable[[Json], object]) -> None:
        self.url = ""
        self.channels = {"C1"}
        self.messages: defaultdict[str, list[Json]] = defaultdict(list)
        self.whispers: list[Json] = []
        self.reactions: list[tuple[str, str, str]] = []
        self.emoji = set(_EMOJI)
        self.largest_page = 999
        self.names: dict[str, str] = {}
        """Members' display names."""
        self.files: dict[str, Json] = {}
        self.teams: dict[str, str] = {}
        """The workspace of each member who is not from this one."""
        self.contents: dict[str, bytes] = {}
        self.pings: list[str] = []
        """Each mention in the bot's messages that would have notified someone."""
        self._now, self._announce = now, announce
        self._last_ts = 0.0

    def next_ts(self) -> str:
        self._last_ts = max(self._last_ts + 1e-5, self._now())
        return f"{self._last_ts:.6f}"

    def add(self, channel: str, message: Json) -> Json:
        """Returns the message as an event."""
        team = {} if message.get("subtype") == "file_share" else {"team": self.teams.get(message.get("user", ""), TEAM)}
        message = {"type": "message", "ts": self.next_ts(), **team, **message}
        if thread := message.get("thread_ts"):
            first = self.find(channel, thread)
            first |= {"thread_ts": thread, "latest_reply": message["ts"]}
            message["parent_user_id"] = first.get("user")
        self.messages[channel].append(message)
        return {**message, "channel": channel, "channel_type": "im" if channel.startswith("D") else "channel"}

    def revise(self, channel: str, ts: str, changes: Json) -> Json:
        """Returns the `message_changed` event."""
        previous = dict(message := self.find(channel, ts))
        message |= changes
        revision = {"subtype": "message_changed", "message": dict(message), "previous_message": previous}
        return {"type": "message", "channel": channel, "ts": self.next_ts(), **revision}

    def find(self, channel: str, ts: str, error: str = "message_not_found") -> Json:
        if not (found := [each for each in self.messages[channel] if each["ts"] == ts]):
            raise SlackError(error)
        return found[0]

    def add_file(self, name: str, content: bytes = b"", **fields: object) -> Json:
        file_id = f"F{len(self.files) + 1}"
        self.contents[file_id] = content
        address = f"{self.url}/files/{file_id}"
        self.files[file_id] = {"id": file_id, "name": name, "size": len(content), "url_private": address, **fields}
        return self.files[file_id]

    def call(self, method: str, given: Json) -> Json:
        answer: Json = getattr(self, "_" + re.sub(r"\.|(?<=[a-z])(?=[A-Z])", "_", method).lower())(given)
        return answer

    def _channel(self, given: Json, key: str = "channel") -> str:
        channel = str(given.get(key))
        if not channel.startswith("D") and channel not in self.channels:
            raise SlackError("not_in_channel" if channel.startswith("C") else "channel_not_found")
        return channel

    def _post(self, channel: str, given: Json, fields: Json) -> str:
        thread = {"thread_ts": given["thread_ts"]} if given.get("thread_ts") else {}
        event = self.add(channel, {"user": BOT_USER, "bot_id": BOT_ID, **thread, **fields})
        self._announce(event)
        return str(event["ts"])

    def _checked(self, given: Json) -> Json:
        content = _content(given)
        self.pings += re.findall(r"<[!@][^>]*>" + r"|@\w+" * bool(given.get("link_names")), content["text"])
        return content

    def _auth_test(self, given: Json) -> Json:
        return {"user": "claude", "user_id": BOT_USER, "bot_id": BOT_ID, "team": "Acme", "team_id": TEAM}

    def _chat_post_message(self, given: Json) -> Json:
        return {"ts": self._post(self._channel(given), given, self._checked(given))}

    def _chat_update(self, given: Json) -> Json:
        if self.find(channel := self._channel(given), given["ts"]).get("user") != BOT_USER:
            raise SlackError("cant_update_message")
        self._announce(self.revise(channel, given["ts"], {**self._checked(given), "edited": {"ts": self.next_ts()}}))
        return {"ts": given["ts"]}

    def _chat_post_ephemeral(self, given: Json) -> Json:
        self.whispers.append({"channel": self._channel(given), "user": given["user"], **self._checked(given)})
        return {}

    def _conversations_open(self, given: Json) -> Json:
        if not given["users"].startswith("U"):
            raise SlackError("user_not_found")
        return {"channel": {"id": "D" + given["users"][1:]}}

    def _conversations_info(self, given: Json) -> Json:
        channel = self._channel(given)
        return {"channel": {"id": channel} | ({"user": "U" + channel[1:]} if channel.startswith("D") else {})}

    def _conversations_history(self, given: Json) -> Json:
        messages = self.messages[self._channel(given)]
        return self._page([each for each in reversed(messages) if each.get("thread_ts") in (None, each["ts"])], given)

    def _conversations_replies(self, given: Json) -> Json:
        first = self.find(channel := self._channel(given), given["ts"], "thread_not_found")
        replies = [each for each in self.messages[channel] if each.get("thread_ts") == first["ts"] != each["ts"]]
        page = self._page(replies, given)
        return {**page, "messages": [first, *page["messages"]]}

    def _page(self, messages: list[Json], given: Json) -> Json:
        messages = [each for each in messages if float(each["ts"]) > float(given.get("oldest", 0))]
        start = int(given.get("cursor", 0))
        end = start + min(int(given.get("limit", 100)), self.largest_page)
        cursor = str(end) if end < len(messages) else ""
        return {"messages": messages[start:end], "has_more": bool(cursor), "response_metadata": {"next_cursor": cursor}}

    def _users_info(self, given: Json) -> Json:
        user, profile = given["user"], {"display_name": self.names.get(given["user"], "")}
        team = self.teams.get(user, TEAM)
        return {"user": {"id": user, "team_id": team, "name": f"user{user[1:]}", "profile": profile}}

    def _reactions_add(self, given: Json) -> Json:
        self.find(channel := self._channel(given), given["timestamp"])
        if given.get("name", "").partition("::skin-tone-")[0] not in self.emoji:
            raise SlackError("invalid_name")
        if (reaction := (channel, given["timestamp"], given["name"])) in self.reactions:
            raise SlackError("already_reacted")
        self.reactions.append(reaction)
        return {}

    def _files_info(self, given: Json) -> Json:
        if given["file"] not in self.files:
            raise SlackError("file_not_found")
        return {"file": self.files[given["file"]]}

    def _files_get_upload_urlexternal(self, given: Json) -> Json:
        if int(given["length"]) < 1:
            raise SlackError("invalid_arguments")
        file = self.add_file(given["filename"], size=int(given["length"]))
        return {"file_id": file["id"], "upload_url": file["url_private"]}

    def _files_complete_upload_external(self, given: Json) -> Json:
        files = [self.files[each["id"]] for each in json.loads(given["files"])]
        if any(len(self.contents[file["id"]]) != file["size"] for file in files):
            raise SlackError("file_not_found")
        self._post(self._channel(given, "channel_id"), given, {"subtype": "file_share", "text": "", "files": files})
        return {"files": files}
