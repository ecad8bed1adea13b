"""The checks behind `channelkit doctor`. They change nothing, except that an earlier database is migrated."""
