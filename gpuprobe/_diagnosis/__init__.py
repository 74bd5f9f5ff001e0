"""doctor(), and the survey of a machine that check(), snapshot() and the plugin share with it.

gather.py collects the facts once, in child processes, and the *_rules.py modules judge them.
"""

from gpuprobe._diagnosis.gather import survey
from gpuprobe._diagnosis.ids import BUSY
from gpuprobe._diagnosis.run_doctor import diagnose, doctor
from gpuprobe._diagnosis.survey_facts import Probe, Survey
from gpuprobe._diagnosis.working import Working, unused, working_gpus

__all__ = [
    "BUSY",
    "Probe",
    "Survey",
    "Working",
    "diagnose",
    "doctor",
    "survey",
    "unused",
    "working_gpus",
]
