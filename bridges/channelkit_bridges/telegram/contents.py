"""Turns the content of an incoming Telegram message into text and attachments for Claude.

`UpdateReader` calls this module for each message, and for the message that it replies to. The functions read Telegram's
raw JSON, because the Bot API has kinds of content that the library does not know yet.
"""

from collections.abc import Callable
from typing import Any

from channelkit import Attachment
from channelkit_bridges.telegram import files, formatting, rich_messages
from channelkit_bridges.telegram.settings import Json
from channelkit_bridges.unreadable import placeholder_for

METADATA_FIELDS = frozenset(
    (
        *("message_id", "message_thread_id", "direct_messages_topic", "is_topic_message", "media_group_id", "chat"),
        *("from", "sender_chat", "sender_boost_count", "sender_business_bot", "sender_tag", "author_signature"),
        *("date", "edit_date", "forward_origin", "is_automatic_forward", "via_bot", "business_connection_id"),
        *("guest_query_id", "guest_bot_caller_user", "guest_bot_caller_chat"),
        *("reply_to_message", "external_reply", "quote", "reply_to_story"),
        *("reply_to_checklist_task_id", "reply_to_poll_option_id", "reply_markup"),
        *("entities", "caption_entities", "link_preview_options", "effect_id", "show_caption_above_media"),
        *("has_media_spoiler", "has_protected_content", "is_from_offline"),
        *("is_paid_post", "paid_star_count", "suggested_post_info"),
    )
)
"""The fields of a message that hold no content. They say who sent it, where and how."""
SERVICE_FIELDS = frozenset(
    (
        *("new_chat_members", "left_chat_member", "chat_owner_left", "chat_owner_changed", "boost_added"),
        *("new_chat_title", "new_chat_photo", "delete_chat_photo", "chat_background_set", "pinned_message"),
        *("group_chat_created", "supergroup_chat_created", "channel_chat_created", "managed_bot_created"),
        *("migrate_to_chat_id", "migrate_from_chat_id", "message_auto_delete_timer_changed"),
        *("connected_website", "write_access_allowed", "proximity_alert_triggered"),
        *("forum_topic_created", "forum_topic_edited", "forum_topic_closed", "forum_topic_reopened"),
        *("general_forum_topic_hidden", "general_forum_topic_unhidden", "giveaway_created", "giveaway_completed"),
        *("direct_message_price_changed", "paid_message_price_changed", "suggested_post_approved"),
        *("suggested_post_approval_failed", "suggested_post_declined", "suggested_post_paid"),
        *("suggested_post_refunded", "video_chat_scheduled", "video_chat_started", "video_chat_ended"),
        "video_chat_participants_invited",
    )
)
"""The fields of Telegram's service messages, such as that someone joined. No person wrote these."""


def text(message: Json) -> str:
    """Returns the message's words, after a description of any poll, location or similar content.

    Content of an unknown kind is named. The result is empty for a file without a caption, and for a service message.
    """
    words = formatting.write_out(
        message.get("text") or message.get("caption", ""),
        message.get("entities") or message.get("caption_entities", ()),
    )
    # Only the first match is described, because Telegram fills in `location` for a venue too.
    described = next((describe(message[key]) for key, describe in _DESCRIBERS.items() if key in message), "")
    if words or described or any(files.attachments_in(message)):
        return "\n".join(filter(None, (described, words)))
    # An unknown field is named only when the message has no known content. Otherwise it is more likely to be metadata.
    return "\n".join(
        placeholder_for(key) for key in message if key not in METADATA_FIELDS and key not in SERVICE_FIELDS
    )


def attachments(message: Json) -> tuple[Attachment, ...]:
    """Returns each of the message's files once, including those inside a rich message, a poll or paid media."""
    holders = rich_messages.nodes([message.get(key) for key in ("rich_message", "poll", "paid_media")])
    found = (file for holder in (message, *holders) for file in files.attachments_in(holder))
    return tuple({file.file_id: file for file in found}.values())


def replied_to(message: Json) -> Json:
    """Returns the message that this one replies to, or the checklist or poll that it changes.

    The result is empty if there is none, or if Telegram does not include it.
    """
    quoted: Json = message.get("reply_to_message", {})
    # In a topic, Telegram shows a message that replies to nothing as a reply to the one that opened the topic.
    if quoted and "forum_topic_created" not in quoted:
        return quoted
    for action in ("checklist_tasks_done", "checklist_tasks_added", "poll_option_added", "poll_option_deleted"):
        about = message.get(action)
        if about:
            return dict(about.get("checklist_message") or about.get("poll_message", {}))
    return {}


def quotation(message: Json, quoted: Json) -> str:
    """Returns the text of the part of `quoted` that the reply `message` is about.

    That is the passage that the sender selected, or one task of a checklist or option of a poll, or else all of it.
    """
    task = message.get("reply_to_checklist_task_id")
    option = message.get("reply_to_poll_option_id")
    parts = [
        *(each for each in quoted.get("checklist", {}).get("tasks", ()) if each["id"] == task),
        *(each for each in quoted.get("poll", {}).get("options", ()) if option and each["persistent_id"] == option),
    ]
    quote = message.get("quote")
    if quote:
        return text({"text": quote["text"], "entities": quote.get("entities", ())})
    if parts:
        return _formatted_field(parts[0], "text")
    return text(quoted) or files.placeholders(quoted)


def _formatted_field(holder: Json, name: str) -> str:
    """Returns a text field with its formatting written out. Telegram keeps that in the field `<name>_entities`."""
    return formatting.write_out(holder.get(name, ""), holder.get(f"{name}_entities", ()))


def _location(place: Json, label: str = "") -> str:
    return f"(location: {label}{place['latitude']}, {place['longitude']})"


def _contact(contact: Json) -> str:
    name = " ".join(filter(None, (contact["first_name"], contact.get("last_name"))))
    return f"(contact: {name}, {contact['phone_number']})\n{contact.get('vcard', '')}".rstrip()


def _poll(poll: Json) -> str:
    def with_media(holder: Json, name: str, media_name: str = "media") -> str:
        media = holder.get(media_name, {})
        return f"{_formatted_field(holder, name)} {text(media) or files.placeholders(media)}".strip()

    options = " / ".join(with_media(option, "text") for option in poll["options"])
    notes = with_media(poll, "description"), with_media(poll, "explanation", "explanation_media")
    return "\n".join(filter(None, (f"(poll: {_formatted_field(poll, 'question')} {options})", *notes)))


def _tasks(title: str, tasks: list[Json]) -> str:
    lines = (f"- [{'x' if task.get('completion_date') else ' '}] {_formatted_field(task, 'text')}" for task in tasks)
    return "\n".join((title, *lines))


def _marked_tasks(change: Json) -> str:
    """Says which tasks were marked as done or not done. Each is named by its position if known, or else by ID."""
    ids = [task["id"] for task in change.get("checklist_message", {}).get("checklist", {}).get("tasks", ())]
    marks = []
    for state in ("done", "not_done"):
        for task_id in change.get(f"marked_as_{state}_task_ids", ()):
            number = ids.index(task_id) + 1 if task_id in ids else task_id
            marks.append(f"task {number} as {state.replace('_', ' ')}")
    return f"(checklist: marked {', '.join(marks)})"


# Each key is a field of a message, and its function describes that field's value in words.
_DESCRIBERS: dict[str, Callable[[Any], str]] = {
    "rich_message": lambda message: rich_messages.text(message["blocks"]) or placeholder_for("rich message"),
    "checklist": lambda checklist: _tasks(f"(checklist) {_formatted_field(checklist, 'title')}", checklist["tasks"]),
    "checklist_tasks_added": lambda added: _tasks("(checklist: added tasks)", added["tasks"]),
    "checklist_tasks_done": _marked_tasks,
    "poll": _poll,
    "poll_option_added": lambda option: f"(poll: added {_formatted_field(option, 'option_text')})",
    "poll_option_deleted": lambda option: f"(poll: removed {_formatted_field(option, 'option_text')})",
    "link": lambda link: f"({link['url']})",
    "sticker": lambda sticker: f"(sticker {sticker['emoji']})" if sticker.get("emoji") else "(sticker)",
    "venue": lambda venue: _location(venue["location"], f"{venue['title']}, {venue['address']}, "),
    "location": _location,
    "contact": _contact,
    "dice": lambda dice: f"(dice {dice['emoji']}: {dice['value']})",
    "paid_media": lambda _: placeholder_for("paid media"),
}
