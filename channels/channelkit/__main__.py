"""The `channelkit` command."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        # Claude Code waits for `serve` at every launch, so it bypasses click.
        from channelkit.ipc.connector import serve_if_well_formed

        serve_if_well_formed(sys.argv[2:])

    if sys.argv[1:] == ["guard"]:
        # The plugin's hook runs this before every file tool, so it bypasses click too.
        from channelkit.claude.protected_files import deny_if_protected

        deny_if_protected()
        return

    from channelkit.cli import cli

    cli(prog_name="channelkit")


if __name__ == "__main__":
    main()
