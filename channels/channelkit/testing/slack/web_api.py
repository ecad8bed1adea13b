"""Holds the fake Slack's messages and files, and implements the Web API's methods on them.

`FakeSlack` checks each request's token and then passes it to `FakeWorkspace.call`. The methods enforce Slack's limits,
and refuse with its error codes.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]

TEAM = "T1"
BOT_USER = "UBOT"
BOT_ID = "BBOT"
LONGEST_TEXT_BYTES = 4000
LONGEST_BLOCKS = 13_000
MOST_BUTTONS = 25
LONGEST_LABEL = 75
_HISTORY = "channels:history"
# This is the scope that each method needs.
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
# The app needs these further scopes for the events that it subscribes to.
EVENT_SCOPES = ("app_mentions:read", "reactions:read", "groups:history", "im:history", "mpim:history")
_EMOJI = ("+1", "-1", "eyes", "fire", "heart", "rocket", "tada", "thinking_face", "white_check_mark", "x")


class SlackError(Exception):
    """Makes the server answer with `ok: false`. The message is Slack's error code."""


def _nodes(tree: Any) -> Iterator[Json]:
    """Yields every block in a list, and every element inside them at any depth."""
    for node in tree or ():
        yield node
        yield from _nodes(node.get("elements"))


def shown_text(message: Json) -> str:
    """Returns what a person would read: the text of the message's blocks, or its `text` if they have none."""
    texts = [node["text"] for node in _nodes(message.get("blocks")) if node["type"] in ("text", "link")]
    return "".join(texts) if texts else message.get("text", "")


def _is_valid(node: Json) -> bool:
    """Returns whether Slack would accept a block or an element. Only the types that the bridge sends are known."""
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


def _content(arguments: Json) -> Json:
    """Returns the text and blocks of a request, or raises `SlackError` if Slack would refuse them."""
    text = arguments.get("text", "")
    blocks = arguments.get("blocks", [])
    if not (text or blocks):
        raise SlackError("no_text")
    if len(text.encode(errors="replace")) > LONGEST_TEXT_BYTES:
        raise SlackError("msg_too_long")
    if not all(map(_is_valid, _nodes(blocks))):
        raise SlackError("invalid_blocks")
    if len(json.dumps(blocks, ensure_ascii=False)) > LONGEST_BLOCKS:
        raise SlackError("msg_blocks_too_long")
    return {"text": text, "blocks": blocks}


class FakeWorkspace:
    """The contents of the fake workspace, which a test may read and change.

    Each member has a direct channel with the same number: that of `U7` is `D7`.
    """

    def __init__(self, now: Callable[[], float], emit: Callable[[Json], object]) -> None:
        self.url = ""
        self.channels = {"C1"}
        """The channels that the bot is a member of."""
        self.messages: defaultdict[str, list[Json]] = defaultdict(list)
        """Every message, including replies in threads, by channel and oldest first."""
        self.ephemeral_messages: list[Json] = []
        """The messages that the bot has shown to one member only."""
        self.reactions: list[tuple[str, str, str]] = []
        """The channel, the message's timestamp and the emoji's name for each of the bot's reactions."""
        self.emoji = set(_EMOJI)
        """The names of the emoji that the workspace knows."""
        self.largest_page = 999
        """The most messages that one page of history holds, whatever the request asks for."""
        self.names: dict[str, str] = {}
        """Each member's display name, by their ID."""
        self.files: dict[str, Json] = {}
        self.teams: dict[str, str] = {}
        """The ID of the home workspace of each member who is not from this one."""
        self.contents: dict[str, bytes] = {}
        """The content of each file, by its ID."""
        self.pings: list[str] = []
        """Each mention in the bot's messages that would have notified someone."""
        self._now = now
        self._emit = emit
        self._last_ts = 0.0

    def next_ts(self) -> str:
        """Returns a new timestamp, later than all earlier ones. Slack uses a message's timestamp as its ID."""
        self._last_ts = max(self._last_ts + 1e-5, self._now())
        return f"{self._last_ts:.6f}"

    def add(self, channel: str, message: Json) -> Json:
        """Stores a message, and returns the event for it. The event is not sent."""
        # Slack names no workspace on a message that shares a file.
        team = {} if message.get("subtype") == "file_share" else {"team": self.teams.get(message.get("user", ""), TEAM)}
        message = {"type": "message", "ts": self.next_ts(), **team, **message}
        thread = message.get("thread_ts")
        if thread:
            first = self.find(channel, thread)
            first |= {"thread_ts": thread, "latest_reply": message["ts"]}
            message["parent_user_id"] = first.get("user")
        self.messages[channel].append(message)
        return {**message, "channel": channel, "channel_type": "im" if channel.startswith("D") else "channel"}

    def revise(self, channel: str, ts: str, changes: Json) -> Json:
        """Changes a stored message, and returns the `message_changed` event for that. The event is not sent."""
        message = self.find(channel, ts)
        previous = dict(message)
        message |= changes
        revision = {"subtype": "message_changed", "message": dict(message), "previous_message": previous}
        return {"type": "message", "channel": channel, "ts": self.next_ts(), **revision}

    def find(self, channel: str, ts: str, error: str = "message_not_found") -> Json:
        """Returns a stored message, or raises `SlackError` with the code `error`."""
        found = [each for each in self.messages[channel] if each["ts"] == ts]
        if not found:
            raise SlackError(error)
        return found[0]

    def add_file(self, name: str, content: bytes = b"", **fields: object) -> Json:
        file_id = f"F{len(self.files) + 1}"
        self.contents[file_id] = content
        address = f"{self.url}/files/{file_id}"
        self.files[file_id] = {"id": file_id, "name": name, "size": len(content), "url_private": address, **fields}
        return self.files[file_id]

    def call(self, method: str, arguments: Json) -> Json:
        """Performs a Web API method, by the method below that is named after it, such as `_chat_post_message`."""
        answer: Json = getattr(self, "_" + re.sub(r"\.|(?<=[a-z])(?=[A-Z])", "_", method).lower())(arguments)
        return answer

    def _channel(self, arguments: Json, key: str = "channel") -> str:
        """Returns the channel that a request names, or refuses the request if the bot is not in it."""
        channel = str(arguments.get(key))
        if not channel.startswith("D") and channel not in self.channels:
            raise SlackError("not_in_channel" if channel.startswith("C") else "channel_not_found")
        return channel

    def _post(self, channel: str, arguments: Json, fields: Json) -> str:
        """Stores a message from the bot, sends the event for it as Slack does, and returns its timestamp."""
        thread = {"thread_ts": arguments["thread_ts"]} if arguments.get("thread_ts") else {}
        event = self.add(channel, {"user": BOT_USER, "bot_id": BOT_ID, **thread, **fields})
        self._emit(event)
        return str(event["ts"])

    def _checked(self, arguments: Json) -> Json:
        """Returns a request's text and blocks once they are checked, and records whom the text would notify."""
        content = _content(arguments)
        mention = r"<[!@][^>]*>|@\w+" if arguments.get("link_names") else r"<[!@][^>]*>"
        self.pings += re.findall(mention, content["text"])
        return content

    def _auth_test(self, arguments: Json) -> Json:
        return {"user": "claude", "user_id": BOT_USER, "bot_id": BOT_ID, "team": "Acme", "team_id": TEAM}

    def _chat_post_message(self, arguments: Json) -> Json:
        return {"ts": self._post(self._channel(arguments), arguments, self._checked(arguments))}

    def _chat_update(self, arguments: Json) -> Json:
        channel = self._channel(arguments)
        if self.find(channel, arguments["ts"]).get("user") != BOT_USER:
            raise SlackError("cant_update_message")
        changes = {**self._checked(arguments), "edited": {"ts": self.next_ts()}}
        self._emit(self.revise(channel, arguments["ts"], changes))
        return {"ts": arguments["ts"]}

    def _chat_post_ephemeral(self, arguments: Json) -> Json:
        self.ephemeral_messages.append(
            {"channel": self._channel(arguments), "user": arguments["user"], **self._checked(arguments)}
        )
        return {}

    def _conversations_open(self, arguments: Json) -> Json:
        if not arguments["users"].startswith("U"):
            raise SlackError("user_not_found")
        return {"channel": {"id": "D" + arguments["users"][1:]}}

    def _conversations_info(self, arguments: Json) -> Json:
        channel = self._channel(arguments)
        return {"channel": {"id": channel} | ({"user": "U" + channel[1:]} if channel.startswith("D") else {})}

    def _conversations_history(self, arguments: Json) -> Json:
        messages = self.messages[self._channel(arguments)]
        outside_threads = [each for each in reversed(messages) if each.get("thread_ts") in (None, each["ts"])]
        return self._page(outside_threads, arguments)

    def _conversations_replies(self, arguments: Json) -> Json:
        channel = self._channel(arguments)
        first = self.find(channel, arguments["ts"], "thread_not_found")
        replies = [each for each in self.messages[channel] if each.get("thread_ts") == first["ts"] != each["ts"]]
        page = self._page(replies, arguments)
        return {**page, "messages": [first, *page["messages"]]}

    def _page(self, messages: list[Json], arguments: Json) -> Json:
        messages = [each for each in messages if float(each["ts"]) > float(arguments.get("oldest", 0))]
        start = int(arguments.get("cursor", 0))
        end = start + min(int(arguments.get("limit", 100)), self.largest_page)
        cursor = str(end) if end < len(messages) else ""
        return {"messages": messages[start:end], "has_more": bool(cursor), "response_metadata": {"next_cursor": cursor}}

    def _users_info(self, arguments: Json) -> Json:
        user = arguments["user"]
        profile = {"display_name": self.names.get(arguments["user"], "")}
        team = self.teams.get(user, TEAM)
        return {"user": {"id": user, "team_id": team, "name": f"user{user[1:]}", "profile": profile}}

    def _reactions_add(self, arguments: Json) -> Json:
        channel = self._channel(arguments)
        self.find(channel, arguments["timestamp"])  # This refuses the call if there is no such message.
        if arguments.get("name", "").partition("::skin-tone-")[0] not in self.emoji:
            raise SlackError("invalid_name")
        reaction = (channel, arguments["timestamp"], arguments["name"])
        if reaction in self.reactions:
            raise SlackError("already_reacted")
        self.reactions.append(reaction)
        return {}

    def _files_info(self, arguments: Json) -> Json:
        if arguments["file"] not in self.files:
            raise SlackError("file_not_found")
        return {"file": self.files[arguments["file"]]}

    def _files_get_upload_urlexternal(self, arguments: Json) -> Json:
        if int(arguments["length"]) < 1:
            raise SlackError("invalid_arguments")
        file = self.add_file(arguments["filename"], size=int(arguments["length"]))
        return {"file_id": file["id"], "upload_url": file["url_private"]}

    def _files_complete_upload_external(self, arguments: Json) -> Json:
        files = [self.files[each["id"]] for each in json.loads(arguments["files"])]
        if any(len(self.contents[file["id"]]) != file["size"] for file in files):
            raise SlackError("file_not_found")
        self._post(
            self._channel(arguments, "channel_id"), arguments, {"subtype": "file_share", "text": "", "files": files}
        )
        return {"files": files}
