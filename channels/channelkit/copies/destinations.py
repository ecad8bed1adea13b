"""Decides which branch a change is pushed to, and puts what the server answers into plain words."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from urllib.parse import quote

from channelkit.copies.git import GitFailed
from channelkit.copies.repository import Branches
from channelkit.outbound.literal import one_line

NEW_BRANCH_PREFIX = "channelkit/"
_WEB_ADDRESS = re.compile(r"(https?://[^/]+)/(.+?)(?:\.git)?/?")
_SSH_ADDRESS = re.compile(r"(?:ssh://)?(?:[^@/]+@)?([\w.-]+)(?::\d+/|[:/])(?!/)(.+?)(?:\.git)?/?")
_OFFERED_LINK = re.compile(
    r"^remote: +(https?://\S+/(?:compare|pulls?|pull-requests|merge_requests)\b\S*)", re.MULTILINE
)
_NO_CREDENTIALS = re.compile(
    r"could not read (Username|Password)|Authentication failed|Permission denied \(|Host key verification|error: 401"
)
_NO_RIGHT = re.compile(r"error: 403|[Pp]ermission .*denied|not authorized|read[- ]only")
_PROTECTED = re.compile(r"protected|GH006|GH013", re.IGNORECASE)


def branch_for(branches: Branches, *, aim: str, base: str, protected: Sequence[str], new_name: str) -> str:
    """Returns the branch for a change that builds on `base`: its aim if it may go there, and otherwise a new branch.

    If the remote does not say which branch is its default, any might be, so only a new one is safe.
    """
    is_off_limits = branches.default in ("", aim) or any(fnmatchcase(aim.lower(), each.lower()) for each in protected)
    return aim if branches.tips.get(aim) == base and not is_off_limits else NEW_BRANCH_PREFIX + new_name


def pull_request_link(address: str, branch: str, into: str, server_said: str) -> str:
    """Returns the page on which a pull request for the branch can be opened, or an empty string if none is known."""
    offered = _OFFERED_LINK.search(server_said)
    web = _WEB_ADDRESS.fullmatch(address)
    ssh = _SSH_ADDRESS.fullmatch(address)
    # The server's own link is surest to work, but it always merges into the default branch.
    if offered and not (into and (web or ssh)):
        return offered[1]
    if web:
        page = f"{web[1]}/{web[2]}"
    elif ssh:
        page = f"https://{ssh[1]}/{ssh[2]}"
    else:
        return ""
    source = quote(branch)
    target = quote(into)
    if "gitlab" in page or "/merge_requests" in server_said:
        query = f"merge_request[source_branch]={source}" + (f"&merge_request[target_branch]={target}" if into else "")
        return f"{page}/-/merge_requests/new?{quote(query, safe='=&%/')}"
    if "bitbucket" in page:
        return f"{page}/pull-requests/new?source={source}" + (f"&dest={target}" if into else "")
    return f"{page}/compare/{target}...{source}" if into else f"{page}/compare/{source}"


def is_refused_by_the_branch(failure: GitFailed) -> bool:
    """Returns whether the server has taken the user's credentials, and refused this branch."""
    return "[remote rejected]" in failure.output and "cannot lock ref" not in failure.output


def in_plain_words(failure: GitFailed, address: str, branch: str = "") -> str:
    """Returns why a fetch or a push has failed, as a clause."""
    said = failure.output
    remarks = [each.strip() for each in re.findall(r"(?m)^remote:(?: *error:)*(.*)", said)]
    remark = one_line(" ".join(filter(None, remarks)), 300)
    its_words = f" (the server says: {remark})" if remark else ""
    if is_refused_by_the_branch(failure):
        why = "is protected" if _PROTECTED.search(said) else "was refused by the server"
        return f"the branch {branch} {why}{its_words}"
    if _NO_CREDENTIALS.search(said):
        return (
            f"git has no credentials that {address} accepts. The hub cannot ask for a password, so save a login "
            "in git's credential helper, or give git an SSH key that the hub can use"
        )
    if _NO_RIGHT.search(said):
        return f"your git credentials do not allow that on {address}{its_words}"
    return f"git could not work with {address}: {one_line(str(failure), 300)}"
