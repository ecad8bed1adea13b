"""Reads and edits the files that users write, config.toml and `.env`, and loads the bridges that they name."""
