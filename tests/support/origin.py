"""A real git checkout of acme/api with its remote, and a second clone from which somebody else pushes."""

import os
import shutil
import subprocess
from pathlib import Path

GIT = shutil.which("git")
GOOD = "def total(a, b):\n    return a + b\n"
BROKEN = GOOD.replace("+", "-")
TEST = "from shop import total\n\nassert total(2, 1) == 3\nprint('1 passed')\n"


def git(folder, *arguments):
    env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "PATH": os.defpath, "GIT_OPTIONAL_LOCKS": "0"}
    who = "-c", "user.name=Grace", "-c", "user.email=grace@example.com", "-c", "protocol.file.allow=always"
    done = subprocess.run(
        [GIT, *who, *map(str, arguments)], cwd=folder, env=env, capture_output=True, text=True, check=False
    )
    assert not done.returncode, done.stderr
    return done.stdout.strip()


def write(folder, files):
    """A value of None deletes its file, and a `Path` makes a link."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        elif isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_text(content)


def every_byte(folder):
    """Each file and link below a folder in which nothing is running, with its mode and its content."""
    paths = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in (*folders, *files))
    return {
        str(each): (
            each.lstat().st_mode,
            each.readlink() if each.is_symlink() else each.is_file() and each.read_bytes(),
        )
        for each in paths
    }


class Origin:
    def __init__(self, checkout, files=None, url=None):
        """With no `url`, the remote is a bare repository beside the checkout."""
        self.checkout = checkout
        self.bare = checkout.parent / "forge/acme/api.git"
        self.other = checkout.parent / "other-clone"
        self.url = url or str(self.bare)
        if not url:
            git(checkout.parent, "init", "-q", "--bare", "--template=", "-b", "main", self.bare)
        git(checkout.parent, "init", "-q", "--template=", "-b", "main", self.other)
        write(self.other, files or {"shop.py": GOOD, "check.py": TEST})
        git(self.other, "add", "-A")
        git(self.other, "commit", "-qm", "Begin")
        git(self.other, "push", "-q", self.url, "main")
        git(checkout.parent, "clone", "-q", "--template=", self.url, checkout)

    def push(self, branch, files, start="main"):
        """Somebody else commits on top of a branch of the remote, and pushes. Returns the commit."""
        git(self.other, "fetch", "-q", self.url, branch if branch in self.tips() else start)
        git(self.other, "checkout", "-q", "--detach", "FETCH_HEAD")
        write(self.other, files)
        git(self.other, "add", "-A")
        git(self.other, "commit", "-q", "--allow-empty", "-m", f"Work on {branch}")
        git(self.other, "push", "-q", self.url, f"HEAD:refs/heads/{branch}")
        return git(self.other, "rev-parse", "HEAD")

    def tips(self):
        lines = git(self.other, "ls-remote", "--heads", self.url).splitlines()
        return {line.split()[1].removeprefix("refs/heads/"): line.split()[0] for line in lines}

    def show(self, branch, *arguments):
        git(self.other, "fetch", "-q", self.url, branch)
        return git(self.other, "show", *(each.replace("@", "FETCH_HEAD") for each in arguments))

    def hook(self, name, script):
        write(self.bare, {f"hooks/{name}": f"#!/bin/sh\nPATH={os.defpath}\n{script}\n"})
        (self.bare / "hooks" / name).chmod(0o755)
