"""Tasks for child processes: one reads NVML, and one tries a GPU."""

from __future__ import annotations

from gpuprobe import _core
from gpuprobe._devices import live_device
from gpuprobe._diagnosis.facts import Failure
from gpuprobe._diagnosis.start import cuda_failure
from gpuprobe._errors import CudaError
from gpuprobe._explain import undiagnosed
from gpuprobe._memory import memory_info
from gpuprobe._versions import nvml_release

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuprobe._child import Emit


def read_nvml(emit: Emit) -> dict[str, object]:
    return {**_core.read_status(), "release": nvml_release()}


def try_gpu(emit: Emit, index: int) -> dict[str, object]:
    """Emits the properties first, so that they survive a hang or a crash."""
    with undiagnosed():
        try:
            emit(live_device(index).to_dict())
            if _core.smoke_test(index):
                return {"free_memory": memory_info(index).free}
            failure = Failure(
                kind="wrong_result", message="a small kernel gave a wrong result", code=None
            )
        except CudaError as error:
            failure = cuda_failure(error)
    return {"failure": failure.to_dict()}
