"""Reads the GPUs' status in a child process, for the commands that must survive a faulty driver."""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._base.errors import CudaError, NvmlError
from gpuprobe._base.jobs import Emit, Job, lock_wait_reporter, run_all
from gpuprobe._host.host import read_host
from gpuprobe._host.versions import nvml_release
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._readings.refusal import BUSY
from gpuprobe._readings.status import NO_STATUS, Status, from_readings

_SECONDS_TO_EXPLAIN = 10


def _read(emit: Emit, caller: _core.Caller) -> _core.Readings:
    _core.set_time_limit("nvml", float("inf"))  # the parent ends this process at its deadline
    try:
        readings = _core.read_status(caller["pid"], caller["contexts"])
        # A neighbour may be only another gpuprobe's allocation trial, which ends in a moment.
        shared = [gpu["uuid"] for gpu in readings["gpus"] if gpu["shared"] and gpu["uuid"]]
        for uuid in shared:
            _core.wait_for_trial(uuid, lock_wait_reporter(emit))
        return _core.read_status(caller["pid"], caller["contexts"]) if shared else readings
    finally:
        emit({"release": nvml_release()})


class StatusJob(Job):
    """Reads NVML in a child, which is told this process's PID so as not to count it as a neighbour."""

    def __init__(self, seconds: float) -> None:
        super().__init__(_read, {"caller": _core.describe_caller()}, max_silence=seconds)

    def status(self) -> Status:
        """Return the readings, which have no GPU if NVML failed."""
        if self.error:
            return NO_STATUS._replace(reason=f"NVML failed: {self.error}")
        return from_readings(self.result)

    def error_name(self) -> str | None:
        """Return NVML's name for its failure, such as "driver_not_loaded", or "hung" or "crashed"."""
        if isinstance(self.error, NvmlError):
            return self.error.name
        return (self.error and ("hung" if self.timed_out else "crashed")) or None


def why_busy(error: Exception | None, gpu: DeviceProperties) -> str | None:
    """Say in words how another process has caused a job's error, or None if none has.

    NVML is read anew, since that process may have started after the job did.
    """
    if not isinstance(error, CudaError) or error.device != gpu.index:
        return None
    run_all([nvml := StatusJob(_SECONDS_TO_EXPLAIN)], _SECONDS_TO_EXPLAIN)
    return BUSY.get(nvml.status()._why_refused(error.code, gpu, read_host()))
