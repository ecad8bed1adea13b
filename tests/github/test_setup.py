import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from channelkit import load_bridge
from channelkit.testing.github import TOKEN
from channelkit_bridges.github.checkout import repo_at


@pytest.fixture
def setup(rig, github):
    """Runs `setup` for a new user, in a checkout of acme/api."""
    del rig.env["GITHUB_TOKEN"]
    (rig.home / "config.toml").unlink()
    (rig.bridge_folder("github") / "access.json").unlink()
    Path(rig.env["PATH"], "git").symlink_to(shutil.which("git"))
    for command in ("init -q", "remote add a git@127.0.0.1:other/api", "remote add origin git@127.0.0.1:acme/api.git"):
        subprocess.run(["git", *command.split()], cwd=rig.project, env=rig.env, check=True)
    return lambda *flags: rig.cli("setup", "github", "--api-url", github.api_url, *flags)


def table(rig):
    return tomllib.loads((rig.home / "config.toml").read_text())["github"]


async def test_a_new_user_gets_from_setup_to_a_failed_run(rig, github, repo, setup):
    done = await setup("--token", TOKEN)
    assert (done.code, TOKEN in done.out + done.err) == (0, False)
    assert (table(rig)["repos"], table(rig)["comment"]) == (["acme/api"], False)
    assert TOKEN in (rig.bridge_folder("github") / ".env").read_text()
    assert json.loads((rig.bridge_folder("github") / "access.json").read_text())["allowFrom"] == ["1"]
    rig.configure(github={"poll_s": 1})
    await rig.start("github")
    host = await rig.session("github")
    repo.finish(repo.start())
    assert "failure on main" in (await host.next_event()).content


@pytest.mark.parametrize(("flag", "level"), [("--no-comment", "Read-only"), ("--comment", "Read and write")])
async def test_setup_names_the_least_permissions(setup, flag, level):
    done = await setup(flag)
    assert (done.code, "pass --token" in done.err) == (2, True)
    assert [" ".join(line.split()) for line in done.out.splitlines() if "Read" in line] == [
        "Actions: Read-only",
        f"Issues: {level}",
        f"Pull requests: {level}",
    ]


async def test_a_second_setup_adds_a_repository_and_can_leave_access_alone(rig, github, setup):
    github.add("acme/web")
    await setup("--token", TOKEN, "--no-allow-owner")
    done = await setup("--repo", "acme/web,ACME/api", "--reply-to", "fakechat:me", "--no-allow-owner")
    assert (table(rig)["repos"], table(rig)["reply_to"]) == (["acme/api", "acme/web"], "fakechat:me")
    assert "channelkit access github allow 1" in done.out
    assert not (rig.bridge_folder("github") / "access.json").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--token", "github_pat_mistyped"), "GitHub refuses GITHUB_TOKEN"),
        (("--token", "two words"), "is not a token"),
        (("--token", TOKEN, "--repo", "acme/typo"), "acme/typo"),
        (("--token", TOKEN, "--repo", "api"), "OWNER/NAME"),
    ],
)
async def test_setup_saves_nothing_that_does_not_work(rig, setup, flags, cause):
    done = await setup(*flags)
    assert (done.code, cause in done.err, "Traceback" in done.err) == (1, True, False)
    assert not [*rig.bridge_folder("github").glob(".env"), *rig.home.glob("config.toml")]


def test_the_class_loads_without_its_libraries():
    code = "import sys, channelkit_bridges.github; sys.exit(bool({'gidgethub', 'aiohttp'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_doctor_checks_the_token_and_each_repository(rig, github):
    async def findings():
        return [(finding.level, finding.text) for finding in await load_bridge("github", rig.env).check()]

    rig.configure(github={"repos": ["acme/typo", "acme/api"]})
    token, typo, fine = await findings()
    assert (token[0], typo[0], fine[0]) == ("ok", "problem", "ok")
    assert ("user1" in token[1], "acme/typo" in typo[1], "acme/api" in fine[1]) == (True,) * 3
    github.permissions.remove("issues=read")
    assert "issues=read" in (await findings())[-1][1]
    del rig.env["GITHUB_TOKEN"]
    assert await findings() == [("problem", "GITHUB_TOKEN is not set; run `channelkit setup github`")]


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("https://github.example/acme/api.git", "acme/api"),
        ("https://me:secret@github.example/acme/api.js/", "acme/api.js"),
        ("git@github.example:acme/api.git", "acme/api"),
        ("ssh://git@ssh.github.example:443/acme/api", "acme/api"),
        ("git@github.example-work:acme/api", "acme/api"),
        ("ssh://git@work.github.example/acme/api.git", "acme/api"),
        ("github_personal:acme/api", "acme/api"),
        ("git@gitlab-work:acme/api", ""),
        ("git@github.example.elsewhere.example:acme/api", ""),
        ("https://github.example-work/acme/api", ""),
        ("https://gitlab.example/acme/api.git", ""),
        ("../acme/api", ""),
    ],
)
def test_a_remote_counts_only_on_the_apis_own_site(address, name):
    assert repo_at(address, "https://api.github.example", {"PATH": ""}) == name


@pytest.mark.skipif(not shutil.which("ssh"), reason="ssh is not installed")
def test_ssh_says_which_host_an_alias_stands_for(tmp_path):
    (tmp_path / "config").write_text("Host job\n HostName github.example\nHost github-mirror\n HostName git.example\n")
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {tmp_path}/config "$@"\n')
    (tmp_path / "ssh").chmod(0o700)
    remotes = "job:acme/api", "git@github-mirror:acme/api", "-oProxyCommand=x:acme/api"
    found = [repo_at(each, "https://api.github.example", {"PATH": str(tmp_path)}) for each in remotes]
    assert found == ["acme/api", "", ""]


ACTION = "on: [issue_comment]\njobs:\n  claude:\n    steps:\n      - uses: anthropics/claude-code-action@v1\n"


@pytest.mark.parametrize(
    ("workflow", "warns"),
    [
        (ACTION, True),
        ("\ufeff" + ACTION.replace("anthropics/", '"Anthropics/').replace("@v1", '@v1"').replace("\n", "\r\n"), True),
        (f"{ACTION}        with:\n          trigger_phrase: '@Claude'  # as usual\n", True),
        (f'{ACTION}        with:\n          # trigger_phrase: "/bot"\n', True),
        (f'{ACTION}        with:\n          trigger_phrase: "/bot"\n', False),
        (ACTION.replace("issue_comment", "pull_request"), False),
        (ACTION.replace("- uses", "# - uses"), False),
    ],
)  # fmt: skip
async def test_setup_warns_if_anthropics_action_would_answer_the_same_comments(rig, setup, workflow, warns):
    (rig.project / ".github/workflows").mkdir(parents=True)
    (rig.project / ".github/workflows/helper.yaml").write_bytes(workflow.encode())
    (rig.project / "src").mkdir()
    rig.project /= "src"
    done = await setup("--token", TOKEN)
    assert (done.code, "helper.yaml" in done.out and "both will answer" in done.out) == (0, warns), done.out
