"""Summarises GitHub's webhooks about what people write, for the GitHub provider.

A topic here is an issue, a pull request or a discussion. An event is about a topic itself, or about a comment or a
review on one. A stranger may have written any part, so each title or text is quoted only if its author is trusted.
"""

from collections.abc import Callable

from channelkit_bridges.webhook.providers import code_events
from channelkit_bridges.webhook.providers.base import Author, Summary
from channelkit_bridges.webhook.providers.code_events import SHORT_SHA, CodeContext
from channelkit_bridges.webhook.providers.fields import Fields, comma_list, file_and_line, join_words, labelled
from channelkit_bridges.webhook.providers.github_runs import repo_name

_TOPICS = {
    "pull_request": "pull request",
    "issue": "issue",
    "discussion": "discussion",
    "sub_issue": "issue",
    "blocked_issue": "issue",
}
"""Maps each key under which a body can hold a topic to the noun for that topic."""
_RELATED = {"parent_issue": "Parent:", "blocking_issue": "Blocked by:"}
"""Maps each key under which a body can hold a related issue to the label of its line."""
_GITEA_VERDICTS = {
    "pull_request_review_approved": "approved",
    "pull_request_review_rejected": "changes requested",
    "pull_request_review_comment": "commented",
}
_NO_LINE_COMMENTS = "The webhook leaves out this review's comments on lines, if any."
# This maps a line's label to the path of a detail of the action, such as the label that was added.
_ACTION_DETAILS = {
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
    """Returns the key of the comment, review or topic that the event is about, or "" if the body has none.

    The body of a comment or a review also holds its topic, so those two keys are tried first.
    """
    return _first_object_key(body, "comment", "review", *_TOPICS)


def summarise(body: Fields, event: str, author: Author, trusted: Callable[[Fields], bool]) -> Summary:
    """Returns the summary of an event for which `written_key` finds a key.

    `author` wrote what is under that key, and the route ignores the event unless it trusts them. Any other text in the
    body is quoted only if `trusted` returns True for the object that holds it.
    """
    key = written_key(body)
    topic_key = _first_object_key(body, *_TOPICS)
    item = body[key]
    topic = body[topic_key] if topic_key else item  # A comment on a commit has no topic.
    action = body.line("action")
    noun = "pull request" if topic["pull_request"] or body["is_pull"] else _TOPICS.get(topic_key, "commit")
    number = topic.line("number")
    name = join_words(noun, f"#{number}" if number else item.line("commit_id")[:SHORT_SHA])
    # An event about a review thread or a discussion's answer shows that comment, though the topic's author decides
    # whether the event is passed on.
    note = next(iter(body["thread.comments"]), body["answer"] or body["old_answer"])
    if body["thread"]:
        what = join_words("Review thread", action, "on", name)
    elif key == topic_key:
        what = join_words(name.capitalize(), "merged" if action == "closed" and topic["merged"] else action)
    else:
        verdict = item.line("state", "type")
        what = join_words(key.capitalize(), _GITEA_VERDICTS.get(verdict, verdict) or action, "on", name)
    head = topic["head"]
    base = topic["base"]
    code = CodeContext(
        repo=repo_name(body),
        repo_id=body.line("repository.id"),
        branch=head.line("ref"),
        sha=head.line("sha") or item.line("commit_id"),
        fork=bool(head and base) and head.line("repo.full_name") != base.line("repo.full_name"),
    )
    shown = note or item
    actor = body.line("sender.login")
    lines = [
        labelled("By:", "" if actor == author.name else actor),
        labelled("Title:", topic.line("title")) if trusted(topic) else "",
        f"Merges {code.branch} into {base.line('ref')}" if key == "pull_request" and code.branch else "",
        *(_action_lines(body, topic) if key == topic_key else ()),
        *(_related_issue_line(label, body[each], trusted) for each, label in _RELATED.items() if body[each]),
        labelled("File:", file_and_line(shown.line("path"), shown.line("line", "original_line"))),
        labelled("In reply to comment", shown.line("in_reply_to_id", "parent_id")),
        labelled("Comment by:", note.line("user.login")),
        shown.quote("body", "content") if not note or trusted(note) else "",
        _NO_LINE_COMMENTS if item.line("type") in _GITEA_VERDICTS else "",
        shown.link("html_url") or topic.link("html_url"),
    ]
    number_key = "pr" if noun == "pull request" else noun
    ids = {
        number_key: number,
        "comment_id": body.line("comment.id") or note.line("id"),
        "review_id": body.line("review.id"),
        "thread_id": body.line("thread.node_id"),
    }
    return code_events.writing_summary(what.replace("_", " "), code, author, lines, event=event or key, ids=ids)


def _first_object_key(body: Fields, *keys: str) -> str:
    """Returns the first of these keys that holds a JSON object that is not empty, or ""."""
    # The type matters, because a deployment's review and Gitea's wiki events have a `comment` that is only a string.
    return next((key for key in keys if body[key] and isinstance(body[key].value, dict)), "")


def _action_lines(body: Fields, topic: Fields) -> list[str]:
    """Returns the lines that say what was done to a topic, such as which label was added."""
    action = body.line("action")
    before = body.line("before")[:SHORT_SHA]
    after = body.line("after")[:SHORT_SHA]
    lines = [
        *(labelled(label, body.line(path)) for label, path in _ACTION_DETAILS.items()),
        "It is a draft." if topic["draft"] else "",
        f"Commits: {before}..{after}" if before and after else "",
        labelled("Closed as:", topic.line("state_reason") if action == "closed" else ""),
        labelled("Category:", topic.line("category.name")),
        labelled("Changed:", comma_list(key for key, _ in body["changes"].items()) if action == "edited" else ""),
    ]
    # Gitea does not say which label, assignee or milestone changed, so the topic's current ones are listed.
    if "label" in action and not body["label"]:
        lines.append(f"Labels: {comma_list(each.line('name') for each in topic['labels']) or 'none'}")
        lines.append(labelled("Assignees:", comma_list(each.line("login") for each in topic["assignees"])))
    elif "assigned" in action and not body["assignee"]:
        lines.append(f"Assignees: {comma_list(each.line('login') for each in topic['assignees']) or 'none'}")
    elif "milestoned" in action and not body["milestone"]:
        lines.append(labelled("Milestone:", topic.line("milestone.title")))
    return lines


def _related_issue_line(label: str, issue: Fields, trusted: Callable[[Fields], bool]) -> str:
    return join_words(
        label, f"#{issue.line('number')}", issue.line("title") if trusted(issue) else "", issue.link("html_url")
    )
