"""Everything that knows about Claude Code itself: the MCP server, its tools, the hooks and the transcript.

`connection.py` serves one connector, and is the place to start reading.
"""
