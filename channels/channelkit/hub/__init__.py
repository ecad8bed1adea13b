"""The hub, which is the background process that holds the database and the bridges, and serves every session.

`hub.py` is its main loop, and `wiring.py` builds all of its parts.
"""
