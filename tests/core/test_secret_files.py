"""`reply` does not send secrets, and names the rule that stops it."""

import os
from pathlib import Path

import pytest

from channelkit import Rejected
from channelkit.api.redaction import keep_secret
from channelkit.claude import permissions, protected_files
from channelkit.config.config_file import ConfigFile
from channelkit.outbound import file_rules
from channelkit.workers import conditions
from tests.support.origin import write

KEY = "-----BEGIN {0}PRIVATE KEY-----\n{1}" + "bWFkZS11cA" * 7 + "\n-----END {0}PRIVATE KEY-----\n"


@pytest.fixture
async def send(rig, chat):
    host = await rig.session("chat")

    async def send(name, content="made up"):
        path = rig.project / name
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
        return (await host.call("reply", chat_id="chat:1", text="", files=[str(name)])).text

    send.host = host
    return send


async def test_files_that_hold_secrets_by_their_name(rig, chat, send):
    names = ".env .ENV api/.env.local prod.env .envrc .netrc .npmrc deploy/id_ed25519 tls.key site.p12 .git/config"
    for name in (*names.split(), ".ssh/config", "x/.aws/credentials", "terraform.tfstate"):
        assert "files of this name hold secrets" in await send(name), name
    (rig.project / "notes.txt").symlink_to(".env")
    (rig.project / "b").mkdir()
    (rig.project / "b" / ".env").symlink_to("../plain.txt")
    (rig.project / "plain.txt").write_text("A=1")
    for name in ("notes.txt", "b/.env"):
        assert "files of this name hold secrets" in await send(name, None)
    assert chat.files == {}


async def test_their_harmless_neighbours_are_sent(chat, send):
    names = [".env.example", "id_ed25519.pub", "environment.md", ".github/workflows/ci.yml", ".gitignore", "cert.pem"]
    for name in names:
        assert "sent" in await send(name, "-----BEGIN CERTIFICATE-----\nbWFkZS11cA\n")
    assert "sent" in await send("parse.py", 'HEADER = "-----BEGIN RSA PRIVATE KEY-----"\n')
    assert len(chat.files) == len(names) + 1


@pytest.mark.parametrize(
    "content",
    [
        KEY.format("OPENSSH ", ""),
        KEY.format("RSA ", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n").replace("\n", "\r\n"),
        '{"private_key": "' + KEY.format("", "").replace("\n", "\\n") + '"}',
        "x" * (2**19 - 20) + KEY.format("EC ", ""),
    ],
    ids=["OpenSSH", "encrypted", "in JSON", "deep in a log"],
)
async def test_a_private_key_under_any_name(rig, chat, send, content):
    assert "private key" in await send("notes.txt", content)
    assert (chat.files, list(rig.home.glob("outbox/*"))) == ({}, [])


async def test_a_token_of_ours_in_a_file_or_in_the_text(chat, send):
    keep_secret(token := "made-up-bot-token-0123")
    assert "one of channelkit's own tokens" in await send("build.log", f"curl /bot{token}/getMe")
    await send.host.call("reply", chat_id="chat:1", text=f"It is {token}.", choices=[token])
    await send.host.call("edit_message", chat_id="chat:1", message_id="m0", text=f"It was {token}.")
    assert (chat.texts(), token in str(chat.sent)) == (["It was [secret]."], False)


async def test_a_hard_link(rig, chat, send):
    for link in (rig.project / "report.bin", chat.core.attachment_path("photo.jpg")):
        os.link(rig.home / "channelkit.db", link)
        assert "hard link" in await send(link, None)


async def test_hidden_folders_of_a_home_that_is_the_project(rig, chat):
    rig.project = home = Path(rig.env["HOME"])
    host = await rig.session("chat")
    rig.configure(hub={"file_roots": ["~/.cache/plots"]})
    sent = {".config/gh/hosts.yml": False, ".zsh_history": False, "Library/Cookies/a": False, "code/.idea/a": False}
    for name, expected in (sent | {"notes/todo.md": True, ".cache/plots/a.png": True}).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("made up")
        result = await host.call("reply", chat_id="chat:1", text="", files=[name])
        assert ("hidden in the home folder" not in result.text, not result.is_error) == (expected, expected), name


async def test_backups_of_files_that_hold_secrets(chat, send):
    for name in (".env~", "#.env#", ".env copy", "prod.env.bak", ".netrc.orig", ".npmrc~", "a.tfstate.171.backup"):
        assert "files of this name hold secrets" in await send(name), name
    for name in (".env-example", ".env_sample", "example.env", ".env.example.bak", "notes.md~", "copy.old"):
        assert "never sent" not in await send(name), name


async def test_a_secret_folder_that_is_a_link_as_dotfile_managers_make_them(rig, chat):
    rig.project = home = Path(rig.env["HOME"])
    host = await rig.session("chat")
    for name, rule in {".aws": "hold secrets", ".config": "hidden in the home folder"}.items():
        (real := home / "dotfiles" / name[1:]).mkdir(parents=True)
        (real / "login").write_text("made up")
        (home / name).symlink_to(real)
        assert rule in (await host.call("reply", chat_id="chat:1", text="", files=[f"{name}/login"])).text


async def test_a_bridges_private_folder_that_is_a_link_into_the_project(rig, send):
    (real := rig.project / "saved").mkdir()
    rig.bridge_folder("telegram").mkdir(parents=True, exist_ok=True)
    (rig.bridge_folder("telegram") / "private").symlink_to(real)
    assert "never sent" in await send("saved/olm/session.bin")
    call = {"file_path": str(real / "olm/session.bin")}
    assert protected_files.denial_of("Read", call, str(rig.project), rig.env)
    assert real.resolve() in conditions.private_paths(ConfigFile(rig.home), rig.env, {})
    denied = permissions.rules("chat", [], ConfigFile(rig.home), rig.env)["deny"]
    assert f"Read(/{real.resolve()}/**)" in denied


@pytest.mark.parametrize(
    ("name", "denied_tools"),
    [("config.toml", "Read Edit"), (".env", "Read Edit"), ("private/a/.key", "Read Edit"), ("access.json", "Edit")],
)
async def test_the_rules_and_the_guard_follow_a_protected_file_that_is_a_link(rig, name, denied_tools):
    link = (rig.home if name == "config.toml" else rig.bridge_folder("telegram")) / name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    (real := rig.project.resolve() / "saved").touch()
    link.symlink_to(real)
    denied = permissions.rules("chat", [], ConfigFile(rig.home), rig.env)["deny"]
    for tool in ("Read", "Edit"):
        guarded = protected_files.denial_of(tool, {"file_path": str(real)}, str(rig.project), rig.env)
        assert (f"{tool}(/{real})" in denied) == bool(guarded) == (tool in denied_tools)


@pytest.mark.parametrize(
    ("linked", "edited", "pattern"),
    [
        ("ops.py", "ops.py", "ops.py"),
        ("missing.py", "missing.py", "missing.py"),
        ("ops", "ops/deploys/new.py", "ops/**/*.py"),
        ("missing", "missing/__init__.py", "missing/**/*.py"),
        ("on_call/deploys/restart.py", "on_call/deploys/restart.py", "on_call/deploys/restart.py"),
        ("models", "models/__init__.py", "models/**/*.py"),
        ("no_init/ops.py", "no_init/ops.py", "no_init/ops.py"),
    ],
)
async def test_the_rules_and_the_guard_follow_an_app_that_is_a_link(rig, linked, edited, pattern):
    project = rig.project.resolve()
    write(project, {"ops.py": "", "ops/__init__.py": "", "models/__init__.py": "", "on_call/deploys/restart.py": ""})
    write(rig.home, {"on_call/__init__.py": "", "on_call/deploys/__init__.py": "", "no_init/notes": ""})
    (rig.home / linked).symlink_to(project / linked)

    def is_denied(tool, name):
        return protected_files.denial_of(tool, {"file_path": name}, str(project), rig.env) is not None

    assert f"Edit(/{project}/{pattern})" in permissions.rules("chat", [], ConfigFile(rig.home), rig.env)["deny"]
    assert is_denied("Write", edited)
    assert not is_denied("Read", edited)
    assert not is_denied("Write", "shop.py")


async def test_links_are_followed_from_one_folder_to_the_next_but_only_to_what_python_imports(rig):
    project = rig.project.resolve()
    write(project, {"ops/app.py": "", "shared.py": "", "runbook.md": "", "downloads/repo/main.py": "", "env/x.py": ""})
    links = {
        rig.home / "ops": project / "ops",
        project / "ops/shared.py": project / "shared.py",
        project / "ops/again": project / "ops",
        project / "ops/runbook.md": project / "runbook.md",
        project / "ops/.venv": project / "env",
        rig.home / "inbox": project / "downloads",
    }
    for link, target in links.items():
        link.symlink_to(target)
    denied = permissions.rules("chat", [], ConfigFile(rig.home), rig.env)["deny"]
    assert [each for each in denied if f"{project}/" in each] == [
        f"Edit(/{project}/ops/**/*.py)",
        f"Edit(/{project}/shared.py)",
    ]
    names = ["shared.py", "runbook.md", "downloads/repo/main.py", "env/x.py"]
    guarded = [name for name in names if protected_files.denial_of("Edit", {"file_path": name}, str(project), rig.env)]
    assert guarded == ["shared.py"]


async def test_the_rules_follow_a_bridges_folder_that_is_a_link(rig):
    real = rig.project.resolve() / "saved"
    rig.bridge_folder("telegram").rename(real)
    link = rig.bridge_folder("chat").with_name("telegram")
    link.symlink_to(real)
    denied = permissions.rules("chat", [], ConfigFile(rig.home), rig.env)["deny"]
    assert {f"Read(/{real}/.env)", f"Read(/{real}/private/**)", f"Edit(/{real}/access.json)"} <= set(denied)


async def test_the_library_folder_however_it_is_spelt(rig, chat):
    """A link stands in for a file system that ignores letter case."""
    rig.project = home = Path(rig.env["HOME"])
    host = await rig.session("chat")
    (home / "library").mkdir()
    (home / "library" / "Cookies").write_text("made up")
    if not (home / "Library").exists():
        (home / "Library").symlink_to("library")
    result = await host.call("reply", chat_id="chat:1", text="", files=["library/Cookies"])
    assert "hidden in the home folder" in result.text


def test_a_folder_that_has_become_a_link_since_the_check_is_not_followed(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/a.txt").write_text("private")
    (tmp_path / "checked").symlink_to(tmp_path / "private")
    with pytest.raises(Rejected, match="cannot be read"):
        file_rules.spool_copy(tmp_path / "checked/a.txt", tmp_path / "spool", 100)
