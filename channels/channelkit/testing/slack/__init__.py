"""A fake Slack workspace on loopback, which the real `slack_sdk` can talk to.

A test enters `FakeSlack` with `async with`, points the bridge at its `api_url`, and gives the bridge `BOT_TOKEN` and
`APP_TOKEN`. It then acts as the workspace's members, and reads what the bot has sent.
"""

from channelkit.testing.slack.server import APP_TOKEN, BOT_TOKEN, FakeSlack
from channelkit.testing.slack.web_api import BOT_USER, TEAM, shown_text

__all__ = ["APP_TOKEN", "BOT_TOKEN", "BOT_USER", "TEAM", "FakeSlack", "shown_text"]
