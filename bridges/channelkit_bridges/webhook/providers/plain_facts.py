"""Lists the names, states and links in a code host's webhook whose kind has no summary of its own.

The GitHub and GitLab providers use it. It leaves out free text, because such a body does not say who wrote it.
"""

from itertools import islice

from channelkit_bridges.webhook.providers.fields import MOST_LISTED, Fields, at_most, comma_list, join_words, labelled

MOST_LINES = 15
_NAMES = ("login", "username", "tag_name", "full_name", "name", "property_name", "version", "number", "iid", "ghsa_id")
"""The fields that can name an object, in the order that they are tried."""
# The titles of these objects are shown, because only the project's own people can write them.
_TITLED = ("milestone", "key", "projects_v2")
# The values of these fields are shown, because they hold states, names or dates and not free text.
_FACTS = frozenset({
    "action", "active", "awardable_type", "base_ref", "conclusion", "content_type", "deployment_callback_url", "draft",
    "due_date", "due_on", "ecosystem", "enforcement", "environment", "event", "expires_at", "field_name", "head_ref",
    "head_sha", "name", "package_type", "page", "permission", "prerelease", "read_only", "reason", "ref", "ref_type",
    "role", "scope", "severity", "sha", "slug", "state", "status", "tag", "target_commitish", "to", "type", "value",
    "version", "workflow",
})  # fmt: skip


def lines(body: Fields) -> list[str]:
    """Returns a line for each top-level value that has something to show, and for the first few items of each list."""
    found = (
        labelled(f"{key}:", _describe(key, item))
        for key, value in body.items()
        for item in (islice(value, MOST_LISTED + 1) if isinstance(value.value, list) else (value,))
    )
    return at_most(list(filter(None, found)), MOST_LINES)


def _describe(key: str, item: Fields) -> str:
    """Returns the text for the value under `key`: a user's login, or an object's name, facts and link."""
    if not isinstance(item.value, dict):
        return item.link() if key in _FACTS else ""
    if key == "changes":
        return comma_list(join_words(name, labelled("to", change.line("to"))) for name, change in item.items())
    login = item.line("login", "username")
    if login:
        return login
    # The path "" means the value itself, which gives no text for an object.
    name = item.line("title" if key in _TITLED else "", *_NAMES)
    # A field that holds an object is shown by that object's name. A plain value is shown only if it is in `_FACTS`.
    facts = ((field, value.line(*_NAMES, "" if field in _FACTS else "name")) for field, value in item.items())
    return join_words(
        name, comma_list(f"{field}={text}" for field, text in facts if text not in ("", name)), item.link("html_url")
    )
