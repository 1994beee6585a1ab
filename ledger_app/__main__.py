"""Where `ledger` starts. A hook runs for every tool call, so it skips the command-line library."""

import sys


def main() -> None:
    args = sys.argv[1:]
    first = args[0] if args else ""
    at = 2 if first == "--ledger" else 1 if first.startswith("--ledger=") else 0
    if args[at : at + 2] == ["hook", "claude-code"] and args[at + 2 :] not in (["-h"], ["--help"]):
        from ledger.integrations import claude_code_process

        sys.exit(claude_code_process.run([*args[:at], *args[at + 2 :]]))

    from ledger_app import cli

    cli.main()


if __name__ == "__main__":
    main()
