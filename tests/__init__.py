"""A regular package, or the `tests` that emoji-data-python installs would hide this one."""
