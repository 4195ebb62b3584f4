"""Each live repair, and each step of a plan, has its row in every table that needs one."""

from pathlib import Path

import pytest

from turntap.analysis.diagnosis import repaired
from turntap.channels.repair import plan
from turntap.classify.live_repairs import DESCRIPTIONS, REPLY_REPAIRS, LiveRepair
from turntap.classify.repair_steps import RepairStep
from turntap.stacks import workarounds

MANUAL = (Path(__file__).parents[2] / "docs" / "repair.md").read_text()


@pytest.mark.parametrize("repair", LiveRepair)
def test_a_repair_is_described_documented_and_diagnosed(repair):
    assert DESCRIPTIONS[repair]
    assert f"`{repair}`" in MANUAL
    assert (repair in REPLY_REPAIRS) != (repair in repaired._USUAL_FAULTS)


def test_a_step_is_planned_advised_and_diagnosed():
    for table in (plan._STEPS, workarounds._WHAT_REPAIR_DOES, repaired._REPAIR_FOR):
        assert set(table) == set(RepairStep)
