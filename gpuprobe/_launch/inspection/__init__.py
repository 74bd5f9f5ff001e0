"""The work of `gpuprobe inspect`: the launch of every kernel in some files, or their targets."""

from gpuprobe._launch.inspection.baseline_file import read_baseline
from gpuprobe._launch.inspection.changes import Comparison, compare_with
from gpuprobe._launch.inspection.gates import Gates, failures_of
from gpuprobe._launch.inspection.kernel_survey import KernelSurvey, Question, survey_kernels
from gpuprobe._launch.inspection.outcomes import Row
from gpuprobe._launch.inspection.ranking import ORDERS, ranked
from gpuprobe._launch.inspection.summary import changes_view, notes_on, totals
from gpuprobe._launch.inspection.table import as_table, as_text
from gpuprobe._launch.inspection.target_survey import survey_targets

__all__ = [
    "ORDERS",
    "Comparison",
    "Gates",
    "KernelSurvey",
    "Question",
    "Row",
    "as_table",
    "as_text",
    "changes_view",
    "compare_with",
    "failures_of",
    "notes_on",
    "ranked",
    "read_baseline",
    "survey_kernels",
    "survey_targets",
    "totals",
]
