"""The hub's SQLite database. All of channelkit's SQL is in this package, as named queries that return typed rows.

`store.py` gathers the tables, and `commits.py` has the only way to write to them. Most rows are numbered by a `seq`,
which is the microsecond at which the row was made.
"""
