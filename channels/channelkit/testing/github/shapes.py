"""Builds the parts of the fake GitHub's JSON objects that GitHub's schema requires, but that no test cares about.

They are filled in so that the fake's answers can be validated against GitHub's OpenAPI description.
"""

from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

SITE = "https://github.example"
SHA = "0123456789abcdef0123456789abcdef01234567"

_USER_LINKS = "avatar events followers following gists html organizations received_events repos starred subscriptions"
_REPOSITORY_LINKS = (
    "archive assignees blobs branches collaborators comments commits compare contents contributors deployments "
    "downloads events forks git_commits git_refs git_tags hooks html issue_comment issue_events issues keys labels "
    "languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags "
    "teams trees"
)


def stamp(seconds: float) -> str:
    """Returns a Unix time in the form of GitHub's timestamps, which are in whole seconds."""
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def node(number: int, path: str, links: str = "html") -> Json:
    """Returns the fields that most objects have: the ID `number`, a URL, and a `<name>_url` for each word in
    `links`.
    """
    url = f"{SITE}/{path}"
    return {"id": number, "node_id": f"N{number}", "url": url} | {f"{name}_url": url for name in links.split()}


def user(number: int) -> Json:
    """Returns the user with this ID, in the short form that appears inside other objects."""
    about = {"login": f"user{number}", "type": "User", "site_admin": False, "gravatar_id": ""}
    return node(number, f"user{number}", _USER_LINKS) | about


def profile(number: int) -> Json:
    """Returns the user with this ID, in the long form that `GET /user` gives."""
    return (
        user(number)
        | dict.fromkeys(("bio", "blog", "company", "email", "hireable", "location", "name"))
        | dict.fromkeys(("followers", "following", "public_gists", "public_repos"), 0)
        | dict.fromkeys(("created_at", "updated_at"), stamp(0))
    )


def repository(name: str) -> Json:
    about = {"name": name.partition("/")[2], "full_name": name, "private": False, "fork": False, "description": None}
    return node(sum(name.encode()), name, _REPOSITORY_LINKS) | about | {"owner": user(100)}


def commit(message: str) -> Json:
    return {"id": SHA, "tree_id": SHA, "message": message, "timestamp": stamp(0), "author": None, "committer": None}


def links(*names: str) -> Json:
    """Returns a `_links` field with an entry for each name."""
    return {"_links": {name: {"href": SITE} for name in names}}
