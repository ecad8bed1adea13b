"""A listed project, named api, whose repository is acme/api."""

import contextlib
import json
from pathlib import Path

import psutil

from channelkit.store import schema
from channelkit.tasks import states

KEY = "sk-ant-api03-" + "w0rker" * 8


class Workplace:
    def __init__(self, rig, model_url="http://127.0.0.1:9"):
        self._rig, self._model_url = rig, model_url
        self.folder, self.env_file = rig.project, rig.project.parent / "worker.env"
        self.config_folder = rig.home / "tasks/t1"
        if not (self.folder / ".git").exists():
            (self.folder / ".git").mkdir()
            (self.folder / ".git" / "config").write_text('[remote "origin"]\n\turl = git@github.com:acme/api.git\n')
        rig.env["SHELL"] = "/bin/bash"
        self.write_env()

    def write_env(self, **variables):
        variables = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": self._model_url, **variables}
        variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        self.env_file.write_text("".join(f"{name}={value}\n" for name, value in variables.items() if value))

    def list(self, **keys):
        self._rig.configure(
            hub={"projects": {"api": {"path": str(self.folder), "env_file": str(self.env_file), **keys}}}
        )

    def processes(self):
        """All that run with the environment of one of this hub's workers, whoever their parent is by now.

        Any may end at any moment, so read its `info` and do not ask it again.
        """
        found = []
        for pid in psutil.pids():  # `process_iter` would share each `info` with a hub in this process.
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                process.info = {"environ": process.environ()}
                if process.info["environ"].get("CHANNELKIT_WORKER", "").startswith(f"{self._rig.home}/"):
                    process.info |= process.as_dict(["name", "cmdline"])
                    found.append(process)
        return found

    def transcript(self):
        files = sorted(self.config_folder.glob("projects/*/*.jsonl"))
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]

    def tasks(self):
        """What `channelkit tasks --json` lists, by ID."""
        with schema.reading(self._rig.home / schema.FILE_NAME) as store:
            found = states.with_states(store, store.tasks.newest())
            return {task.task_id: states.fields(store, task, state) for task, state in found}

    def states(self):
        return {name: task["state"] for name, task in self.tasks().items()}

    def copy(self, task_id="t1"):
        return Path(self.tasks()[task_id]["folder"])

    def heard(self, task_id, what="prompt"):
        """One kind of thing that a task's scripted workers have recorded."""
        file = self._rig.home / "tasks" / task_id / "heard.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [each[what] for each in map(json.loads, lines) if what in each]
