"""The entry point of the `channelkit` command. The commands themselves are in the `cli` package."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        # Claude Code waits for `serve` at every launch, so this avoids the time that importing click takes. The call
        # returns only if the arguments are wrong or ask for help, which click then explains.
        from channelkit.ipc.connector import serve_if_well_formed

        serve_if_well_formed(sys.argv[2:])

    if sys.argv[1:] == ["guard"]:
        # The plugin's hook runs this before every call of a file tool, so it avoids click too.
        from channelkit.claude.protected_files import deny_if_protected

        deny_if_protected()
        return

    from channelkit.cli import cli

    cli(prog_name="channelkit")


if __name__ == "__main__":
    main()
