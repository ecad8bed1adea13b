"""Incidents. An incident is all the alerts about one problem, from the first failure to its recovery.

`parts.py` and `states.py` hold the rules, as pure functions. `tracker.py` applies them to the database. What people see
of an incident is in `notices/incident_cards.py` and `notices/incidents.py`.
"""
