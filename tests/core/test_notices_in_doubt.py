"""Notices while the settings cannot be read."""

import errno

from channelkit import Message, Retry
from channelkit.access import gate
from channelkit.config import config_file
from tests.support.steps import settle


async def test_a_queued_notice_for_the_approvers_outlasts_a_typo(rig, chat):
    chat.failures = [Retry("slow down", after_s=30)]
    await chat.core.receive(Message("disk full", "2", notify="always"))
    await rig.skip_until(lambda: not chat.failures)
    path = rig.home / "config.toml"
    sound = path.read_text()
    path.write_text(f"{sound}\n[[[\n")
    await rig.clock.advance(40)
    assert not chat.sent
    path.write_text(sound)
    await rig.clock.advance(60)
    await settle(rig)
    assert ["disk full" in each for each in chat.texts("1")] == [True]


async def test_the_last_known_approvers_need_no_descriptor_after_an_edit(rig, chat, monkeypatch):
    def no_descriptors(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    path = rig.home / "config.toml"
    with monkeypatch.context() as patch:
        patch.setattr(config_file, "installed", no_descriptors)
        path.write_text(f"{path.read_text()}\n[telegran]\n")
        assert "1" in gate.last_known_approvers(rig._hub._parts.bridges["chat"])
