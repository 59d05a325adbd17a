"""The table of subcommands, and how the process ends."""

import io
import os
import sys
from typing import Annotated, Any, NoReturn

import typer

from hexglass import __version__
from hexglass.base.interrupts import has_abandoned_a_call, may_abandon_calls
from hexglass.cli import chips, compare, compile, doctor, dump, explain, inspect, profile, quantize, reduce, run, tune
from hexglass.cli.output import COULD_NOT_WORK, FINE, print_json

# Typer does not export it.
_UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run.run)
app.command()(explain.explain)
app.command()(dump.dump)
app.command()(reduce.reduce)
app.command()(compare.compare)
app.command("compile")(compile.compile_model)
app.command()(inspect.inspect)
app.command()(profile.profile)
app.command()(tune.tune)
app.command()(quantize.quantize)
app.command()(chips.chips)
app.command()(doctor.doctor)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"hexglass {__version__}")
        raise typer.Exit


@app.callback()
def hexglass(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Run ONNX models on Qualcomm's NPU, or on its simulator.

    Exit status: 0 fine, 1 the model has the problem that the command looks for, 2 the command could not do its work.
    """


def run_command_line() -> NoReturn:
    if sys.stdout is None:
        print("error: standard output is closed", file=sys.stderr)
        sys.exit(COULD_NOT_WORK)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    may_abandon_calls.set()
    try:
        status = app(prog_name="hexglass", standalone_mode=False) or FINE
    except _UsageError as error:
        error.show()
        if "--json" in sys.argv:
            print_json({"ok": False, "error": error.format_message()})
        status = COULD_NOT_WORK
    if has_abandoned_a_call.is_set():
        # An ordinary exit would pull the libraries away from under that call, or wait for it.
        os._exit(status)
    sys.exit(status)
