"""The import rules of docs/architecture.md, and the names that users may import."""

import ast
import importlib
from importlib.metadata import entry_points

import pytest
from builds import ROOT

PACKAGE = ROOT / "python" / "hexglass"
TOOLS = [
    f"tools.{name}"
    for name in (
        "comparing",
        "dumping",
        "examining",
        "explaining",
        "precompiling",
        "profiling",
        "quantising",
        "reducing",
        "tuning",
    )
]
ARROWS = {
    "errors": [],
    "base": ["errors"],
    "paths": ["base"],
    "model": ["base"],
    "sessions": ["paths", "model"],
    "__init__": ["sessions"],
    "running": ["sessions"],
    "tools": [],
    **{tool: ["running"] for tool in TOOLS},
    "pages": ["tools.comparing", "tools.explaining", "tools.quantising"],
    "cli": ["__init__", "pages", *TOOLS],
    "__main__": ["cli"],
    "testing": ["running"],
}
DOCUMENTED_FUNCTIONS = [
    "session",
    "get_ep_name",
    "get_ep_names",
    "get_library_path",
    "get_qnn_cpu_path",
    "get_qnn_gpu_path",
    "get_qnn_htp_path",
]


def reachable(layer):
    return {layer}.union(*map(reachable, ARROWS[layer]))


def layer_of(parts):
    """For a dotted name within the package. What names no module is an attribute of the package itself."""
    return next((name for count in (2, 1) if (name := ".".join(parts[:count])) in ARROWS), "__init__")


def imported_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module or ''}.{alias.name}" for alias in node.names)


def violations(layer, source):
    def is_forbidden(name):
        package, *parts = name.split(".")
        return not package or (package == "hexglass" and layer_of(parts) not in reachable(layer))

    return list(filter(is_forbidden, imported_names(source)))


def test_each_layer_imports_only_what_it_may():
    files = {file: file.relative_to(PACKAGE).with_suffix("").parts for file in PACKAGE.rglob("*.py")}
    known = {*ARROWS, "tools.__init__"}
    assert {".".join(parts[: 2 if parts[0] == "tools" else 1]) for parts in files.values()} == known - {"tools"}
    found = {str(file): violations(layer_of(parts), file.read_text()) for file, parts in files.items()}
    assert {file: names for file, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from hexglass.tools.reducing.search import reduced", ["hexglass.tools.reducing.search.reduced"]),
        ("from hexglass.tools import profiling", ["hexglass.tools.profiling"]),
        ("def late():\n    import hexglass.cli.output", ["hexglass.cli.output"]),
        ("from hexglass import pages, errors", ["hexglass.pages"]),
        ("from ..cli import app", ["..cli.app"]),
        ("import numpy\nfrom hexglass.model.loading import Model", []),
    ],
)
def test_the_rule_catches_each_kind_of_violation(source, expected):
    assert violations("tools.tuning", source) == expected


def test_every_documented_name_can_be_imported():
    from hexglass import EP_NAME, LIB_DIR_FULL_PATH, __version__

    assert all(isinstance(constant, str) for constant in (EP_NAME, LIB_DIR_FULL_PATH, __version__))
    package = importlib.import_module("hexglass")
    assert [name for name in DOCUMENTED_FUNCTIONS if not callable(getattr(package, name, None))] == []


def test_the_entry_points_lead_to_the_command_and_the_fixture(npu):
    (command,) = entry_points(group="console_scripts", name="hexglass")
    (plugin,) = entry_points(group="pytest11", name="hexglass.testing")
    assert callable(command.load())
    assert plugin.load() is importlib.import_module("hexglass.testing")
    assert {"assert_matches_cpu", "session", "refusal", "report"} <= set(dir(npu))
