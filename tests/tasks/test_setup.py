"""`channelkit setup workers`, as a person answers it at a terminal."""

import pytest
from click.testing import CliRunner

from channelkit.cli import projects, service
from channelkit.config.config_file import ConfigFile
from tests.support.origin import write


@pytest.fixture
def at_a_terminal(night, rig, monkeypatch):
    night.place.list(mode=None, check=None)
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True)
    monkeypatch.setattr(service, "offer", lambda *_: None)

    def setup(*answers):
        options = ["--path", str(rig.project), "--name", "api", "--env-file", str(night.place.env_file)]
        said = CliRunner(env=rig.env).invoke(projects.setup, options, "".join(f"{each}\n" for each in answers)).output
        return said, ConfigFile(rig.home).hub.projects["api"]

    return setup


def test_it_proposes_fix_asks_for_the_check_and_says_what_runs_unasked(night, at_a_terminal):
    write(night.place.folder, {"pyproject.toml": ""})
    said, saved = at_a_terminal("", "", "y")
    assert (saved.mode, saved.check) == ("fix", "pytest -q")
    assert said.index("run any command in it") < said.index("Allow that?")


def test_nothing_is_saved_without_a_yes(at_a_terminal):
    said, saved = at_a_terminal("fix", "make test", "")
    assert "nothing was saved" in said and (saved.mode, saved.check) == ("ask", "")
    assert "without a terminal" not in said
