"""The parts of GitHub's objects that its schema requires and no test cares about."""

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
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def node(number: int, path: str, links: str = "html") -> Json:
    url = f"{SITE}/{path}"
    return {"id": number, "node_id": f"N{number}", "url": url} | {f"{name}_url": url for name in links.split()}


def user(number: int) -> Json:
    about = {"login": f"user{number}", "type": "User", "site_admin": False, "gravatar_id": ""}
    return node(number, f"user{number}", _USER_LINKS) | about


def profile(number: int) -> Json:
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
    return {"_links": {name: {"href": SITE} for name in names}}
