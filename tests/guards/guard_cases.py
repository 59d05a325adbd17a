"""One small model for each guard, and a way to try it that survives a crash of the compiler."""

import multiprocessing
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from builds import ROOT

from hexglass.testing.harness import Npu

CASES = {}
GENERATIONS = [68, 69, 73, 75, 79, 81]


@dataclass
class Case:
    model: onnx.ModelProto
    feed: dict = field(default_factory=dict)
    atol: float = 0.005
    rtol: float = 0.01
    options: dict = field(default_factory=dict)
    # Guards that hide this one's fault, but are not applied everywhere.
    also_disabled: list = field(default_factory=list)
    # How long to wait, since some faults make the compiler or the simulator spin.
    seconds: float = 120


def case(make):
    """Registers the model of the guard that the function is named after."""
    CASES[make.__name__] = make
    return make


def table():
    """The chips of each guard, from the page that is generated from the plugin's table."""
    rows = re.findall(r"^\| `(\w+)` \|.*\| (.*) \| .* \|$", (ROOT / "docs" / "guards.md").read_text(), re.MULTILINE)
    return {guard: _generations(chips) for guard, chips in rows}


def _generations(chips):
    """Those of "v68, v81" or of "v69 to v79"."""
    named = [int(arch) for arch in re.findall(r"v(\d+)", chips)]
    return [arch for arch in GENERATIONS if named[0] <= arch <= named[-1]] if " to " in chips else named


def _try(case, options, answer):
    with tempfile.TemporaryDirectory() as folder:
        try:
            result = Npu(Path(folder)).assert_matches_cpu(
                case.model, case.feed, atol=case.atol, rtol=case.rtol, options=case.options | options
            )
            answer.send(("right", [guard for part in result.report["partitions"] for guard in part["guards"]]))
        except AssertionError as error:
            answer.send(("wrong", str(error)))
        except Exception as error:
            answer.send(("failed", str(error)))


def outcome(case, without=(), **options):
    """("right", the guards that fired), or "wrong", "failed" or "crashed" with what is known."""
    if disabled := [*without, *case.also_disabled]:
        options["disable_guards"] = ";".join(disabled)
    # The checks would mend the fault that is to be shown.
    options["verify"] = "off"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["hexglass.testing.harness"])
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_try, args=(case, options, writer))
    child.start()
    writer.close()
    try:
        return reader.recv() if reader.poll(case.seconds) else ("crashed", "no answer")
    except EOFError:
        return "crashed", "the process died"
    finally:
        child.kill()
        child.join()
