"""Keeps track of the connected Claude Code sessions: the turn that each is in, and which events Claude has read.

Only this package changes a session. Other packages report what they have observed.
"""
