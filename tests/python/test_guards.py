"""Walks the table of guards."""

import re

import guard_models  # noqa: F401
import pytest
import quantized_guard_models  # noqa: F401
from builds import ROOT
from guard_cases import CASES, outcome, table


def test_each_row_has_a_model_and_is_asked_for_somewhere():
    asked = {guard for file in ROOT.glob("src/*/*.cc") for guard in re.findall(r'guard\("(\w+)"\)', file.read_text())}
    assert table().keys() == CASES.keys() == asked


@pytest.mark.parametrize(("guard", "chips"), table().items(), ids=list(table()))
def test_a_model_is_right_with_its_guard_and_wrong_without(guard, chips):
    case, arch = CASES[guard](), 73 if 73 in chips else chips[-1]
    verdict, fired = outcome(case, htp_arch=arch)
    assert verdict == "right" and guard in fired, fired
    verdict, _ = outcome(case, htp_arch=arch, disable_guards=guard)
    assert verdict != "right", "this release of the compiler seems to have mended the fault"


def test_a_misspelt_guard_is_an_error(npu):
    error = npu.refusal(CASES["narrow_pool"]().model, disable_guards="narow_pool")
    assert "there is no guard 'narow_pool'" in error and "'narrow_pool'" in error
