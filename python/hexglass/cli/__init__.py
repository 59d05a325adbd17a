"""The `hexglass` command. Each subcommand has a module of its own."""

import os
import signal

INTERRUPTED = 130


def main() -> None:
    # The imports take a second, and some turn a KeyboardInterrupt into another error.
    usual = signal.getsignal(signal.SIGINT)
    if usual is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    from hexglass.cli.commands import run_command_line

    signal.signal(signal.SIGINT, usual)
    run_command_line()
