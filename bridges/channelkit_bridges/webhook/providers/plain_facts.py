"""The names, states and links in a code host's event. No prose: there is no telling who wrote it."""

from itertools import islice

from channelkit_bridges.webhook.providers.fields import MOST_LISTED, Fields, labelled, listed, some, words

MOST_LINES = 15
_NAMES = ("login", "username", "tag_name", "full_name", "name", "property_name", "version", "number", "iid", "ghsa_id")
# Only the project's own people can title these.
_TITLED = ("milestone", "key", "projects_v2")
_FACTS = frozenset({
    "action", "active", "awardable_type", "base_ref", "conclusion", "content_type", "deployment_callback_url", "draft",
    "due_date", "due_on", "ecosystem", "enforcement", "environment", "event", "expires_at", "field_name", "head_ref",
    "head_sha", "name", "package_type", "page", "permission", "prerelease", "read_only", "reason", "ref", "ref_type",
    "role", "scope", "severity", "sha", "slug", "state", "status", "tag", "target_commitish", "to", "type", "value",
    "version", "workflow",
})  # fmt: skip


def lines(body: Fields) -> list[str]:
    """One for each thing in the body, and for the first few of a list."""
    found = (
        labelled(f"{key}:", _described(key, item))
        for key, value in body.items()
        for item in (islice(value, MOST_LISTED + 1) if isinstance(value.value, list) else (value,))
    )
    return some(list(filter(None, found)), MOST_LINES)


def _described(key: str, item: Fields) -> str:
    if not isinstance(item.value, dict):
        return item.link() if key in _FACTS else ""
    if key == "changes":
        return listed(words(name, labelled("to", change.line("to"))) for name, change in item.items())
    if login := item.line("login", "username"):
        return login
    name = item.line("title" if key in _TITLED else "", *_NAMES)
    facts = ((field, value.line(*_NAMES, "" if field in _FACTS else "name")) for field, value in item.items())
    return words(
        name, listed(f"{field}={text}" for field, text in facts if text not in ("", name)), item.link("html_url")
    )
