"""Doctor's diagnosis for a failure in this very process, without a child process."""

from __future__ import annotations

import os

from gpuprobe import _core
from gpuprobe._diagnosis import chain, nvml_rules
from gpuprobe._diagnosis.facts import NO_DEVICE, WSL_NODE, Host, Start, Survey
from gpuprobe._diagnosis.host import open_nodes, read_host
from gpuprobe._diagnosis.start import cuda_failure, describe_start
from gpuprobe._monitor import nvml_fields
from gpuprobe._monitor.mask import VARIABLE, Selection
from gpuprobe._monitor.status import Status, from_core
from gpuprobe._versions import nvml_release

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuprobe._errors import CudaError
    from gpuprobe._report import Finding

_NVML_SECONDS = 5
_WSL_DRIVER = "/usr/lib/wsl/lib/libcuda.so.1"
_NO_STATUS = Status(gpus=(), driver=None, reason=None)


def _survey(host: Host, start: Start, status: Status, nvml_error: str | None) -> Survey:
    return Survey(
        host=host,
        start=start,
        status=status,
        nvml_error=nvml_error,
        frozen=False,
        probes=(),
        alone=(),
    )


def _status_or_nothing() -> Status:
    """In a thread, since an exception must be raised even if NVML hangs."""
    import threading

    found = [_NO_STATUS]
    thread = threading.Thread(
        target=lambda: found.append(from_core(_core.read_status())), daemon=True
    )
    thread.start()
    thread.join(_NVML_SECONDS)
    return found[-1]


def _is_plain(error: CudaError, host: Host, start: Start) -> bool:
    """Whether the cause is clear without NVML, which can take seconds to wake the GPUs."""
    value = host.environment.get(VARIABLE)
    hides = value is not None and not Selection(value, None, None).chosen
    if not start.library and not host.shows_gpu:
        return True
    return error.code == NO_DEVICE and hides and bool(host.gpu_nodes) and not start.node_errors


def why_no_start(error: CudaError, root: str = "/") -> Finding:
    host = read_host(root)
    start = describe_start(cuda_failure(error), [], list(host.nodes), root)
    status = _NO_STATUS if _is_plain(error, host, start) else _status_or_nothing()
    return chain.cause(_survey(host, start, status, None))


def why_no_status(code: int, root: str = "/") -> tuple[str, bool]:
    """The reason why NVML lists no GPU, and whether that is the true answer. It starts no CUDA."""
    host = read_host(root)
    # In WSL2 nothing but the library that Windows mounts tells of an NVIDIA GPU.
    from_windows = WSL_NODE in host.nodes and os.path.exists(root.rstrip("/") + _WSL_DRIVER)
    start = Start._from_dict(
        {
            "uuids": [],
            "versions": {},
            "library": _WSL_DRIVER if from_windows else None,
            "node_errors": open_nodes(host.nodes, root),
        }
    )
    survey = _survey(host, start, _NO_STATUS, nvml_fields.code_name(code) if code else None)
    return nvml_rules.no_status(survey, nvml_release())
