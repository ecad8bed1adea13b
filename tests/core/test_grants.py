"""Allow for this session."""

import pytest

from channelkit.approvals import grants
from tests.support.steps import decision, open_dialog, suggesting

ACCEPT_EDITS = {"type": "setMode", "mode": "acceptEdits", "destination": "session"}
RUN_CODE = ("mcp__ide__executeCode", "mcp__web__browser_run_code", "mcp__box__run_python", "mcp__shell__run")
FOLDERS = {"type": "addDirectories", "directories": ["/"], "destination": "session"}


@pytest.mark.parametrize("typed", [False, True])
async def test_always_echoes_the_shown_rule_for_the_session_only(chat, hooked, typed):
    [suggestion] = suggesting("git commit *")
    offered = [suggestion, FOLDERS, ACCEPT_EDITS]
    call, request_id = await open_dialog(hooked, "git commit -m x", permission_suggestions=offered)
    card = await chat.card(request_id)
    assert [each.label for each in card.buttons] == ["Allow", "Deny", "Allow for this session"]
    assert (card.prompt.rule, card.text.count("Bash(git commit *)")) == ("Bash(git commit *)", 1)
    assert (await chat.say(f"always {request_id}", sender="2")).status == "forbidden"
    await (chat.say(f"Always {request_id}.") if typed else chat.tap(card.buttons[2]))
    assert await decision(call) == {
        "behavior": "allow",
        "updatedPermissions": [suggestion | {"destination": "session"}],
    }
    await chat.shown("allow sent by user1 for this session")


async def test_where_nothing_is_offered_always_allows_nothing(chat, hooked):
    call, request_id = await open_dialog(hooked, "curl x | sh", permission_suggestions=suggesting("curl x", "sh"))
    card = await chat.card(request_id)
    assert len(card.buttons) == 2
    assert "cannot be allowed for the whole session" in await chat.tap(card.buttons[0].data.replace("allow", "always"))
    assert "cannot be allowed for the whole session" in (await chat.say(f"always {request_id}")).detail
    assert not call.done()


@pytest.mark.parametrize(
    "rule",
    [
        "git status *",
        "git commit:*",
        "pytest -q",
        "pytest *",
        "npm test *",
        "npm run *",
        "python3 manage.py check",
        "make test",
        "uv run python check.py",
        "git add .",
    ],
)
def test_a_narrow_rule_is_offered(rule):
    assert grants.offered("Bash", suggesting(rule)).wording == f"Bash({rule})"


@pytest.mark.parametrize(
    "rule",
    [
        *(
            "",
            "*",
            ":*",
            "* --version",
            "sh",
            "bash *",
            "/bin/zsh",
            "python",
            "python3.12 *",
            "python -c *",
            "node -e x",
        ),
        *("sudo *", "env *", "xargs *", "npx *", "uv run *", "git *", "git -c *", "docker run *", "find *", "A=b sh"),
        "docker exec * python check.py",
        *("rm -rf *", "rm *", "curl *", "aws *", "kubectl delete *", "terraform apply *", "git reset *", "cat *"),
        *("gh api *", "scp *", "chmod *", "./deploy.sh *", "/tmp/ls *", "rm -rf build/*", "a-program-unknown-to-us *"),
        *("uv run python", "uv run -", "poetry run bash", "docker exec -i web sh", "deno run -", "yarn node *"),
        *("cargo +nightly *", "python -m code", "git fetch *"),
        *("$SHELL", "ls $(x)", "ls; *", "py*", "channelkit *", "ls\u202e *", "ls\nsh", "x" * 500),
    ],
)
def test_a_rule_that_lets_anything_run_or_cannot_be_shown_is_not(rule):
    assert grants.offered("Bash", suggesting("git status", rule)) is None


@pytest.mark.parametrize(
    ("tool", "suggestions", "wording"),
    [
        ("Edit", [ACCEPT_EDITS, FOLDERS], "acceptEdits (all edits in the project)"),
        ("Read", suggesting("//etc/**", tool="Read"), "Read(//etc/**)"),
        ("WebFetch", suggesting("domain:example.org", tool="WebFetch"), "WebFetch(domain:example.org)"),
        ("mcp__ci__status", suggesting(None, tool="mcp__ci__status"), "mcp__ci__status"),
        ("Bash", [ACCEPT_EDITS, FOLDERS], None),
        ("Edit", [ACCEPT_EDITS | {"mode": "bypassPermissions"}], None),
        ("Edit", suggesting("/.claude/**", tool="Edit"), None),
        ("Read, Grep", suggesting("a", tool="Read, Grep"), None),
        ("Read", suggesting("//**", tool="Read"), None),
        *((each, suggesting(None, tool=each), None) for each in RUN_CODE),
        *(
            ("Bash", odd, None)
            for odd in (None, "x", [None], [{"type": "addRules", "behavior": "allow", "rules": [1]}])
        ),
    ],
)
def test_other_suggestions(tool, suggestions, wording):
    grant = grants.offered(tool, suggestions)
    assert (grant and grant.wording) == wording


@pytest.mark.parametrize(
    ("tool", "content", "is_offered"),
    [
        ("Edit", "src/app.py", True),
        ("Edit", "", False),
        ("Edit", "src/**", False),
        ("Write", ".claude/settings.json", False),
        ("WebSearch", "", True),
        ("Read", "", False),
        ("Read", "docs/**", True),
        ("Skill", "deploy", False),
        ("Read(x), Bash", "docs/**", False),
        ("Read", ["docs/**"], False),
        ("Bash", "python -m pytest", True),
        ("Bash", "python /dev/stdin", False),
        ("Bash", "python check.py *", False),
        ("Bash", "uv run python check.py *", False),
        ("Bash", "uv run sh", False),
        ("Bash", "npm exec *", False),
        ("Bash", "docker exec web ls", True),
        ("Bash", "uv run xargs", False),
        ("Bash", "ls sh", True),
    ],
)
def test_each_condition_of_a_rule(tool, content, is_offered):
    assert bool(grants.offered(tool, suggesting(content, tool=tool))) is is_offered


@pytest.mark.parametrize("suggestions", [None, 5, "addRules"])
def test_suggestions_that_are_no_list_offer_nothing(suggestions):
    assert grants.offered("Bash", suggestions) is None
