"""The pytest plugin: the fixture `npu`, and the files that a failing test leaves.

pytest loads it in every run once Hexglass is installed, so ONNX Runtime is imported only when a test asks for `npu`.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from hexglass.base.files import user_path

if TYPE_CHECKING:
    from hexglass.testing.harness import Npu

_NPU: pytest.StashKey[Npu] = pytest.StashKey()
_NOTE = "npu_artifacts"


@pytest.fixture
def npu(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Npu:
    """Runs models on the NPU and compares them with the CPU. One test may use it for any number of models."""
    from hexglass.testing.harness import Npu

    created = request.node.stash[_NPU] = Npu(tmp_path_factory.mktemp("npu"))
    return created


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hexglass")
    group.addoption(
        "--npu-artifacts",
        metavar="DIR",
        help="Where failing tests leave their models and tensors. Default: npu-artifacts in the rootdir.",
    )
    group.addoption("--npu-keep", action="store_true", help="Leave these files for passing tests too.")


# The outermost wrapper, so that an expected failure is already known as one.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if _NPU not in item.stash:
        return report
    config, attempt = item.config, item.stash[_NPU].last_attempt
    if attempt and (report.failed or (report.when == "call" and config.getoption("npu_keep"))):
        from hexglass.testing.artifacts import leave_artifacts

        chosen = config.getoption("npu_artifacts")
        root = config.invocation_params.dir / user_path(chosen) if chosen else config.rootpath / "npu-artifacts"
        # Properties reach the terminal from pytest-xdist's workers too.
        report.user_properties.append((_NOTE, leave_artifacts(attempt, root, item.nodeid)))
    if report.when == "teardown":
        # pytest keeps every item to the end, and would keep every model with it.
        del item.stash[_NPU]
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = [each for group in terminalreporter.stats.values() for each in group]
    notes = [
        f"{report.nodeid}\n  {note}"
        for report in reports
        if isinstance(report, pytest.TestReport)
        for name, note in report.user_properties
        if name == _NOTE
    ]
    if notes:
        terminalreporter.section("NPU artifacts")
        terminalreporter.write_line("\n".join(notes))
