"""What people write on GitHub: issues, pull requests and discussions, and the comments and reviews on them."""

from collections.abc import Callable

from channelkit_bridges.webhook.providers import code_events
from channelkit_bridges.webhook.providers.base import Author, Summary
from channelkit_bridges.webhook.providers.code_events import SHORT_SHA, Source
from channelkit_bridges.webhook.providers.fields import Fields, file_and_line, labelled, listed, words
from channelkit_bridges.webhook.providers.github_runs import repo

_TOPICS = {
    "pull_request": "pull request",
    "issue": "issue",
    "discussion": "discussion",
    "sub_issue": "issue",
    "blocked_issue": "issue",
}
_RELATED = {"parent_issue": "Parent:", "blocking_issue": "Blocked by:"}
# What an action was done with.
_OBJECTS = {
    "Label:": "label.name",
    "Assignee:": "assignee.login",
    "Reviewer:": "requested_reviewer.login",
    "Reviewing team:": "requested_team.slug",
    "Milestone:": "milestone.title",
    "Type:": "type.name",
    "Reason:": "reason",
    "Moved to:": "changes.new_issue.html_url",
}


def written_key(body: Fields) -> str:
    """The key of what the event's author wrote, if any. Comments and reviews on a topic come with that topic."""
    return _first(body, "comment", "review", *_TOPICS)


def summarise(body: Fields, event: str, author: Author, trusted: Callable[[Fields], bool]) -> Summary:
    """`author` wrote what is at `written_key`. Anything else in the body is quoted only if it is `trusted`."""
    key, topic_key = written_key(body), _first(body, *_TOPICS)
    item, topic, action = body[key], body[topic_key or key], body.line("action")
    noun = "pull request" if topic["pull_request"] or body["is_pull"] else _TOPICS.get(topic_key, "commit")
    number = topic.line("number")
    name = words(noun, f"#{number}" if number else item.line("commit_id")[:SHORT_SHA])
    # A thread or an answer is what the event is about, though the topic's author decides whether it counts.
    note = next(iter(body["thread.comments"]), body["answer"] or body["old_answer"])
    if body["thread"]:
        what = words("Review thread", action, "on", name)
    elif key == topic_key:
        what = words(name.capitalize(), "merged" if action == "closed" and topic["merged"] else action)
    else:
        what = words(key.capitalize(), item.line("state", "type") or action, "on", name)
    head, base = topic["head"], topic["base"]
    source = Source(
        repo=repo(body),
        branch=head.line("ref"),
        sha=head.line("sha") or item.line("commit_id"),
        fork=bool(head and base) and head.line("repo.full_name") != base.line("repo.full_name"),
    )
    shown, actor = note or item, body.line("sender.login")
    lines = [
        labelled("By:", "" if actor == author.name else actor),
        labelled("Title:", topic.line("title")) if trusted(topic) else "",
        f"Merges {source.branch} into {base.line('ref')}" if key == "pull_request" and source.branch else "",
        *(_action(body, topic) if key == topic_key else ()),
        *(_related(label, body[each], trusted) for each, label in _RELATED.items() if body[each]),
        labelled("File:", file_and_line(shown.line("path"), shown.line("line", "original_line"))),
        labelled("In reply to comment", shown.line("in_reply_to_id", "parent_id")),
        labelled("Comment by:", note.line("user.login")),
        shown.quote("body", "content") if not note or trusted(note) else "",
        shown.link("html_url") or topic.link("html_url"),
    ]
    ids = {
        "pr" if noun == "pull request" else noun: number,
        "comment_id": body.line("comment.id") or note.line("id"),
        "review_id": body.line("review.id"),
        "thread_id": body.line("thread.node_id"),
    }
    return code_events.writing(what, source, author, lines, event=event or key, ids=ids)


def _first(body: Fields, *keys: str) -> str:
    # A deployment's review and Gitea's wiki have a `comment` that is only text.
    return next((key for key in keys if body[key] and isinstance(body[key].value, dict)), "")


def _action(body: Fields, topic: Fields) -> list[str]:
    action, before, after = body.line("action"), body.line("before")[:SHORT_SHA], body.line("after")[:SHORT_SHA]
    lines = [
        *(labelled(label, body.line(path)) for label, path in _OBJECTS.items()),
        "It is a draft." if topic["draft"] else "",
        f"Commits: {before}..{after}" if before and after else "",
        labelled("Closed as:", topic.line("state_reason") if action == "closed" else ""),
        labelled("Category:", topic.line("category.name")),
        labelled("Changed:", listed(key for key, _ in body["changes"].items()) if action == "edited" else ""),
    ]
    # Gitea does not say which one it was.
    if "label" in action and not body["label"]:
        lines.append(f"Labels: {listed(each.line('name') for each in topic['labels']) or 'none'}")
        lines.append(labelled("Assignees:", listed(each.line("login") for each in topic["assignees"])))
    elif "assigned" in action and not body["assignee"]:
        lines.append(f"Assignees: {listed(each.line('login') for each in topic['assignees']) or 'none'}")
    elif "milestoned" in action and not body["milestone"]:
        lines.append(labelled("Milestone:", topic.line("milestone.title")))
    return lines


def _related(label: str, issue: Fields, trusted: Callable[[Fields], bool]) -> str:
    return words(
        label, f"#{issue.line('number')}", issue.line("title") if trusted(issue) else "", issue.link("html_url")
    )
