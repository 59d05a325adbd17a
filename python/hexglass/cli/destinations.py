"""Checks all that a command is asked to write, by its own flags and by provider options, before it starts to work."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from hexglass.base.files import is_same_file, is_stream, move_into_place, scratch_folder, user_path
from hexglass.base.outputs import REPORT, Purpose, check_output
from hexglass.cli import flags
from hexglass.errors import HexglassError
from hexglass.tools.profiling import CSV

_OPTIONS_THAT_READ = ("tuning_path", "op_affinity", "backend_path", "qnn_ir_backend_path", "qnn_saver_path")
_OPTIONS_THAT_WRITE = {"report_path": REPORT, "profiling_file_path": CSV}


@contextmanager
def provider_options(soc: str | None, texts: list[str] | None) -> Iterator[dict[str, str]]:
    """The commands read the report back, so a pipe or a device gets it only at the end."""
    options = flags.provider_options(soc, texts)
    stream = user_path(options.get("report_path", ""))
    if not is_stream(stream):
        yield options
        return
    with scratch_folder() as scratch:
        report = Path(scratch, "report.json")
        try:
            yield {**options, "report_path": str(report)}
        finally:
            if report.exists():
                move_into_place(report, stream)


def check_outputs(read: Iterable[Path], options: Mapping[str, str], *own: tuple[Path | None, Purpose]) -> list[Path]:
    """Gives all of the command's inputs. The plugin checks its files too, but is not told the model's."""
    inputs = [*read, *(user_path(options[key]) for key in _OPTIONS_THAT_READ if options.get(key))]
    by_option = [(user_path(options[key]), purpose) for key, purpose in _OPTIONS_THAT_WRITE.items() if options.get(key)]
    outputs = [(path, purpose) for path, purpose in (*own, *by_option) if path]
    for path, purpose in outputs:
        check_output(path, purpose, inputs)
    for (first, _), (second, _) in itertools.combinations(outputs, 2):
        if is_same_file(first, second) and not is_stream(first):
            raise HexglassError(f"{first} is named for two outputs, and one would replace the other")
    return inputs


def written(options: Mapping[str, str], *own: Path | None) -> list[Path]:
    """The files of a command's flags and options that exist once it has worked."""
    paths = [*own, *(user_path(options[key]) for key in _OPTIONS_THAT_WRITE if options.get(key))]
    return [path for path in paths if path and path.exists()]
