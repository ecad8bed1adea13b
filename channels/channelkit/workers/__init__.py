"""Claude Code through the Agent SDK, as one more session, where no terminal is open."""
