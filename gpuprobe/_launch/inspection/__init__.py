"""The work of `gpuprobe inspect`: the launch of every kernel in some files, or their targets."""

from gpuprobe._launch.inspection.gates import Gates, failures_of
from gpuprobe._launch.inspection.kernel_survey import survey_files
from gpuprobe._launch.inspection.outcomes import Outcome
from gpuprobe._launch.inspection.table import as_table, as_text, notes_on
from gpuprobe._launch.inspection.target_survey import survey_targets

__all__ = [
    "Gates",
    "Outcome",
    "as_table",
    "as_text",
    "failures_of",
    "notes_on",
    "survey_files",
    "survey_targets",
]
