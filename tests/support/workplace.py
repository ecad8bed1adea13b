"""A listed project, named api, whose repository is acme/api."""

import json

import psutil

KEY = "sk-ant-api03-" + "w0rker" * 8


class Workplace:
    def __init__(self, rig, model_url="http://127.0.0.1:9"):
        self._rig, self._model_url = rig, model_url
        self.folder, self.env_file = rig.project, rig.project.parent / "worker.env"
        self.config_folder = rig.home / "workers" / "api"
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
        """All that run with the worker's environment, whoever their parent is by now."""
        return [
            each
            for each in psutil.process_iter(["environ"])
            if (each.info["environ"] or {}).get("CLAUDE_CONFIG_DIR") == str(self.config_folder)
        ]

    def transcript(self):
        files = sorted(self.config_folder.glob("projects/*/*.jsonl"))
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]
