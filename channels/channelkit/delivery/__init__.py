"""Takes stored events to a session. It decides which session gets each event, when, and in what form.

`router.py` is the loop that does this, and the place to start reading.
"""
