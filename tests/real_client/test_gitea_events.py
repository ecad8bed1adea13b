"""What a real Gitea posts about a working day, as Claude gets it. Its Actions runner is a script."""

import base64

import pytest

from channelkit.testing import until
from tests.real_client.gitea import BINARY, PATIENCE_S, Gitea, ScriptedRunner
from tests.webhook.signing import SECRET

pytestmark = pytest.mark.skipif(not BINARY.exists(), reason="Gitea is not in .tools/gitea")

REPO = "repos/acme/api"
EVENTS = ["push", "fork", "issue_comment", "pull_request_review", "status", "workflow_run", "workflow_job"]
WORKFLOW = """
name: CI
on: pull_request
jobs:
  test:
    runs-on: linux
    steps:
      - run: make deps
      - run: make test
"""


async def test_its_events_read_plainly_and_truly(rig, webhook, http):
    async def event(title):
        """Waits for the newest event whose title starts so."""

        def find():
            return next((each for each in reversed(rig.events()) if each.content.startswith(title)), None)

        return await until(find, PATIENCE_S)

    async def add_file(path, text="", repo=REPO, **options):
        content = base64.b64encode(f"{text}\n".encode()).decode()
        return await gitea.call(f"{repo}/contents/{path}", content=content, message=f"Add {path}", **options)

    route = {"provider": "gitea", "secret": SECRET, "authors": ["bob"], "digest": False}
    rig.configure(webhook={"routes": {"gitea": route}})
    await rig.start("webhook")
    async with Gitea() as gitea:
        await gitea.add_user("bob")
        await gitea.call(f"{REPO}/collaborators/bob", "PUT", permission="write")
        await gitea.send_webhooks_to(f"{webhook.url}/gitea", SECRET, EVENTS)
        runner = ScriptedRunner(gitea, http)
        await runner.register()
        first = (await add_file(".gitea/workflows/ci.yml", WORKFLOW))["commit"]["sha"]
        assert (await event("Push to main")).content.endswith(f"/acme/api/commit/{first}")
        await gitea.call(f"{REPO}/statuses/{first}", state="error", context="lint")
        assert (await event("Status lint: error")).content.endswith(f"/acme/api/commit/{first}")

        await add_file("a", new_branch="feature")
        await gitea.call(f"{REPO}/pulls", title="A stranger's words", head="feature", base="main")
        await runner.finish_a_job("success", "failure")
        run = await event('Workflow "CI": failure')
        assert run.content.startswith('Workflow "CI": failure on pull request #1 in acme/api\n')
        assert (run.meta["pr"], run.meta["fork"], "may be a fork's" in run.content) == ("1", "maybe", True)
        assert [
            each for each in ("comes from a fork", "Attempt", "stranger's words", "Add a") if each in run.content
        ] == []
        job = await event('Job "test": failure')
        assert ("Failed step" in job.content, "does not say which step" in job.content) == (False, True)

        await add_file("b", branch="feature")
        await runner.finish_a_job("success", "success")
        await event('Workflow "CI": success on pull request #1')
        assert '"title": "Workflow' not in (await rig.cli("incidents", "--json")).out

        for verdict, words in (
            ("REQUEST_CHANGES", "changes requested"),
            ("APPROVED", "approved"),
            ("COMMENT", "commented"),
        ):
            await gitea.call(f"{REPO}/pulls/1/reviews", user="bob", event=verdict, body="My words")
            assert "> My words" in (await event(f"Review {words} on pull request #1")).content

        await gitea.call(f"{REPO}/forks", user="bob")
        assert "bob/api" in (await event("Gitea fork in acme/api")).content

        # The owner of a repository counts without being listed, and somebody else who is not listed does not.
        await gitea.add_user("eve")
        await gitea.call("user/repos", name="notes")
        await gitea.send_webhooks_to(f"{webhook.url}/gitea", SECRET, EVENTS, repo="ada/notes")
        await gitea.call("repos/ada/notes/issues", title="A bug")
        for user in ("eve", "ada"):
            await gitea.call("repos/ada/notes/issues/1/comments", user=user, body=f"Words of {user}")
        assert "Words of ada" in (await event("Comment created on issue #1")).content
    assert "Words of eve" not in str(rig.events())
