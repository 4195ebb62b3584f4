"""Proving a diagnosis: some failing and passing turns are sent again, through each channel.

A *trial* says what will be sent. The *control* is the request as it was recorded.
"""

from turntap.workflows.verify.running import run_trial
from turntap.workflows.verify.trial import BUDGET, CHANNELS, Trial, plan_trial

__all__ = ["BUDGET", "CHANNELS", "Trial", "plan_trial", "run_trial"]
