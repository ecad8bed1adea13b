#!/bin/sh
# A plugin can carry no `deny` rule, so this hook keeps Claude's tools from channelkit's tokens, database and allowlists.

# A channelkit that is missing, or too old to have this command, must not block every tool call.
/bin/sh "${0%/*}/channelkit.sh" guard 2>/dev/null || exit 0
