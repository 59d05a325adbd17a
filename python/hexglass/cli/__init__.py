"""The `hexglass` command. Each subcommand has a module of its own."""

from typing import Annotated

import typer

from hexglass import __version__
from hexglass.cli import compare, compile, doctor, dump, explain, inspect, profile, quantize, reduce, run, tune

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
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


def main() -> None:
    app(prog_name="hexglass")
