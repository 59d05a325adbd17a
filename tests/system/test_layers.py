"""The include rules of docs/architecture.md."""

import re
import subprocess

from builds import ROOT

import hexglass

ARROWS = {
    "base": [],
    "graph": ["base"],
    "program": ["base"],
    "lower": ["graph", "program"],
    "passes": ["program"],
    "qnn": ["program"],
    "compiler": ["qnn"],
    "planner": ["lower", "passes", "compiler"],
    "report": ["planner"],
    "precompiled": ["planner"],
    "dump": ["graph"],
    "runtime": ["planner", "dump"],
    "options": ["runtime", "precompiled", "report"],
    "session": ["options"],
    "plugin": ["session"],
}


def reachable(layer):
    return {layer}.union(*map(reachable, ARROWS[layer]))


def violations(layer, source):
    allowed = reachable(layer)
    found = [path for path in re.findall(r'#\s*include\s*"([^"]+)"', source) if path.split("/")[0] not in allowed]
    system = re.findall(r"#\s*include\s*<([^>]+)>", source)
    found += [path for path in system if path.split("/")[0] in ARROWS]
    return found + [path for path in system if "onnxruntime" in path and layer != "plugin"]


def test_each_layer_includes_only_what_it_may():
    assert {folder.name for folder in (ROOT / "src").iterdir()} == ARROWS.keys()
    files = [(layer, file) for layer in ARROWS for file in (ROOT / "src" / layer).rglob("*.*")]
    found = {str(file): violations(layer, file.read_text()) for layer, file in files}
    assert {file: paths for file, paths in found.items() if paths} == {}


def test_the_rule_catches_each_kind_of_violation():
    source = '#include "qnn/api.h"\n#include "../qnn/api.h"\n#include <onnxruntime_c_api.h>\n#include "base/log.h"'
    assert violations("lower", source) == ["qnn/api.h", "../qnn/api.h", "onnxruntime_c_api.h"]


def test_the_plugin_exports_only_its_entry_points_and_links_only_the_system():
    def read(*command):
        return subprocess.check_output([*command, hexglass.get_library_path()], text=True)

    exported = set(read("nm", "-D", "--defined-only", "-j").split())
    assert exported == {"CreateEpFactories", "ReleaseEpFactory", "HexglassAsk", "HexglassRelease"}
    needed = re.findall(r"NEEDED\s+([\w+-]+)", read("objdump", "-p"))
    assert {name for name in needed if not name.startswith("ld-")} <= {"libstdc++", "libm", "libgcc_s", "libc"}


def test_each_system_has_one_file_and_nothing_is_compiled_conditionally():
    sources = {file.name: file.read_text() for file in (ROOT / "src").rglob("*.*")}
    assert [name for name, text in sources.items() if re.search(r"^#\s*if", text, re.MULTILINE)] == []
    of_a_system = r"#include <(sys/\w+|dlfcn|fcntl|pthread|unistd|windows)\.h>"
    assert {name for name, text in sources.items() if re.search(of_a_system, text)} == {"os_linux.cc", "os_windows.cc"}
    # On Windows this would read UTF-8 in the user's code page.
    assert [name for name, text in sources.items() if ".string()" in text] == []
