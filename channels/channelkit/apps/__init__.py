"""Runs the user's apps, which add tools, chat commands, filters and reactions to outcomes.

`api/app.py` has the `App` that a user writes. `host.py` loads each one and calls its handlers, always outside the hub's
own thread. The other modules each connect one kind of handler to the hub.
"""
