"""memory_breakdown(): puts together the figures of NVML, of CUDA and of the allocators."""

from __future__ import annotations

from types import TracebackType

from gpuprobe import _core
from gpuprobe._base.errors import ArgumentError
from gpuprobe._devices.lookup import live_device
from gpuprobe._memory.allocation import memory_info
from gpuprobe._memory.breakdown_result import Allocator, MemoryBreakdown
from gpuprobe._memory.holders.account import find_holders
from gpuprobe._memory.holders.roots import running_frames
from gpuprobe._memory.holders.torch_temporaries import is_in_foreach_step
from gpuprobe._memory.oom_errors import Shortage, observed_at, read_error
from gpuprobe._memory.pools.pool import Pool
from gpuprobe._memory.pools.started_pools import read_pools
from gpuprobe._memory.shortage import explain_failure, judge
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._readings.card_faults import reset_fix
from gpuprobe._readings.gpu_status import GpuProcess, GpuStatus
from gpuprobe._readings.refusal import admits_a_process
from gpuprobe._readings.status import Status, try_to_read_nvml
from gpuprobe._render.units import in_words

_ATTEMPTS = 3


def _other_processes(reading: GpuStatus | None) -> list[GpuProcess] | None:
    """List the other processes, or return None if it is not known which process is this process."""
    if reading is None or reading.processes is None:
        return None
    others = [process for process in reading.processes if process.owner != "self"]
    return others if all(process.owner for process in others) else None


def _allocator(pool: Pool, free: int) -> Allocator:
    largest = pool.largest_block(free) if pool.is_exact and not pool.hides_limit else None
    return Allocator(
        name=pool.name,
        in_use=pool.in_use,
        cached=pool.cached,
        limit=pool.limit,
        largest_block=largest,
    )


def _read_breakdown(gpu: DeviceProperties, pools: list[Pool]) -> tuple[MemoryBreakdown, Status]:
    held = sum(pool.in_use + pool.cached for pool in pools)
    memory, status = memory_info(gpu.index), try_to_read_nvml({gpu.uuid: held})
    reading = status._gpu_with(gpu.uuid)
    others, reserved = _other_processes(reading), None
    if reading and reading.total_memory and not gpu.integrated:
        reserved = max(reading.total_memory - memory.total, 0)
    held_by_others = sum(process.used_memory or 0 for process in others or ())
    return MemoryBreakdown(
        device=gpu.index,
        total=memory.total + (reserved or 0),
        free=memory.free,
        driver_reserved=reserved,
        other_processes=others,
        allocators=[_allocator(pool, memory.free) for pool in pools],
        unattributed=memory.used - held_by_others - held,
        _hidden_bytes=reading.unlisted_memory if reading and reading.has_hidden_process else None,
        holders=None,
        size=None,
        fits=None,
        reason=None,
    ), status


def _account(
    gpu: DeviceProperties, unread: set[str], holders: bool, failed: TracebackType | None = None
) -> tuple[MemoryBreakdown, list[Pool], Status]:
    index = gpu.index or 0
    for _ in range(_ATTEMPTS):  # the parts are read one after another, and may change meanwhile
        pools = read_pools(index, unread=unread)
        account, status = _read_breakdown(gpu, pools)
        if account.unattributed >= 0:
            break
    if holders:
        frameworks = [pool.name for pool in pools if pool.in_use]
        account = account._replace(holders=find_holders(frameworks, index, failed))
    return account, pools, status


def _fullest_gpu(framework: str | None) -> int | None:
    """Guess which GPU ran out, where the error does not say: the fullest that the framework uses."""
    indices = _core.context_indices()
    if len(indices) > 1:
        pools = {index: read_pools(index, with_layout=False) for index in indices}
        indices = [i for i in indices if any(p.name == framework for p in pools[i])] or indices
        indices.sort(key=lambda index: memory_info(index).free)
    return indices[0] if indices else None


def breakdown_at_failure(
    shortage: Shortage,
    failed: TracebackType | None = None,
    *,
    is_from_after: bool = False,
    holders: bool = True,
) -> MemoryBreakdown:
    """Explain an allocation that has failed. `failed` has the calls that its error has ended."""
    account, pools, _ = _account(live_device(shortage.device), set(), holders, failed)
    account = account._replace(size=shortage.size, fits=False, _is_from_after=is_from_after)
    is_foreach = is_in_foreach_step(running_frames(failed))
    reason = explain_failure(account, pools, shortage.framework, is_foreach)
    return account._replace(reason=reason)


def breakdown_of_error(
    error: BaseException, device: object = None, holders: bool = True
) -> MemoryBreakdown | None:
    """Explain an out-of-memory error from the earliest figures there are.

    Return None if this process has no context on any GPU, so that the error is about other memory.
    """
    if not (shortage := read_error(error)):
        raise ArgumentError(f"size is a {type(error).__name__}, which is no out-of-memory error")
    index = shortage.device if device is None else live_device(device).index
    known = vars(error).get("gpuprobe") or observed_at(shortage)
    if known and index in (None, known.device):
        return known
    if device is None and index not in _core.context_indices():
        index = _fullest_gpu(shortage.framework)
    if index is None:
        return None
    shortage = shortage._replace(device=index)
    return breakdown_at_failure(shortage, error.__traceback__, is_from_after=True, holders=holders)


def memory_breakdown(
    device: object = None, *, size: int | str | BaseException | None = None, holders: bool = True
) -> MemoryBreakdown:
    """Account for every byte of a GPU. With `size`, say whether such a block fits, and if not, why.

    `size` may be a framework's out-of-memory error, which is then explained: from the figures of its
    own moment if explain_oom() was on. `holders` names what keeps the live tensors, which takes some
    tenths of a second in a large program.

    It reads the allocators of PyTorch, CuPy and JAX where this process has started them. It
    allocates nothing and frees nothing.
    """
    if isinstance(size, BaseException):
        explained = breakdown_of_error(size, device, holders)
        # A process with no context may have run out while it made one.
        explained = explained or breakdown_of_error(size, live_device(device).index, holders)
        assert explained
        return explained
    wanted = None if size is None else _core.as_size(size, "size")
    gpu = live_device(device)
    has_context = gpu.index in _core.context_indices()
    unread: set[str] = set()
    account, pools, status = _account(gpu, unread, holders)
    if wanted is None:
        return account
    account = account._replace(size=wanted)
    fits, reason = judge(
        account, pools, wanted, 0 if has_context else _core.context_cost(gpu.index)
    )
    mode = "default" if has_context else gpu._compute_mode() or "default"
    admits = admits_a_process(mode, status._gpu_with(gpu.uuid))
    if admits is False:
        fits, reason = (
            False,
            f"Nothing fits: the GPU's compute mode, {mode}, admits no further process.",
        )
    elif unread and wanted < account.total:  # an unread allocator may have a limit or a cache
        fits = None
        reason = f"Could not tell: the allocator of {in_words(sorted(unread))} could not be read."
    elif fits and (card := status._card_of(gpu.uuid)) and card._needs_recovery():
        fits, reason = None, f"Could not tell: the GPU needs recovery. {reset_fix(card)}"
    elif fits and admits is None:
        fits = None
        reason = f"Could not tell: the compute mode is {mode}, and NVML does not list who has it."
    elif gpu.integrated and not fits and wanted < account.total:
        fits, reason = (
            None,
            f"{reason} But this GPU shares the host's memory, whose page cache may give way.",
        )
    return account._replace(fits=fits, reason=reason)
