"""Notices, which are the messages from channelkit itself to a person. This package has their words and their pacing.

A notice is stored as owed in the same commit as its cause, and stays owed until the outbox has accepted it. To add one,
write a function that calls `owing.owe` in the module for its subject, and call that function where the thing happens.
`dispatcher.py` does the rest.
"""
