"""Holds a machine to a job's needs."""

from gpuprobe._gate.junit import as_junit
from gpuprobe._gate.needs import KEYWORDS, Needs
from gpuprobe._gate.run_check import check

__all__ = ["KEYWORDS", "Needs", "as_junit", "check"]
