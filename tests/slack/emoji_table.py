"""`python -m tests.slack.emoji_table` writes the bridge's names from the data that Slack itself uses."""

import json

from tests.support.shared import ROOT

SOURCE = ROOT / ".tools/slack/node_modules/emoji-datasource/emoji.json"
TABLE = ROOT / "bridges/channelkit_bridges/slack/emoji_names.txt"
HEADING = (
    "# Written by tests/slack/emoji_table.py. The names are those of emoji-data, by Cal Henderson (MIT licence).\n"
)


def table():
    listed = [each for each in json.loads(SOURCE.read_text()) if not each["short_name"].startswith("skin-tone")]
    pairs = (
        ("".join(chr(int(code, 16)) for code in each["unified"].split("-")), each["short_name"]) for each in listed
    )
    return HEADING + "".join(f"{emoji} {name}\n" for emoji, name in pairs)


if __name__ == "__main__":
    TABLE.write_text(table())
