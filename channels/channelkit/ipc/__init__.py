"""How channelkit's processes find and talk to each other: the connector, the hub's socket, its lock, and their paths.

This package uses only the standard library, so that the connector starts quickly.
"""
