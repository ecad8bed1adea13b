"""Builds what a person looks at to catch up: the list of what needs them, and the timelines of what has happened.

Nothing here writes to the database. Bridges reach it through `Core`, and the web page shows it.
"""
