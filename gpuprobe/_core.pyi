from collections.abc import Callable
from typing import Any, TypeVar

_R = TypeVar("_R")
_Progress = Callable[[float], object] | None

# module.c
def bind(
    error: type[Exception],
    launch_error: type[Exception],
    format_error: type[Exception],
    make_cuda_error: Callable[[int, str, str, str, int | None, bool, bool], Exception],
    /,
) -> None: ...

# arguments.c
def as_integer(value: object, name: str, least: int, most: int, /) -> int: ...
def as_size(value: object, name: str, /) -> int: ...

# binary.c
def find_images(source: bytes | int, offset: int, size: int, /) -> list[dict[str, Any]]: ...
def read_cubin(source: bytes | int, offset: int, size: int, /) -> list[dict[str, Any]]: ...

# devices.c
def read_device(index: int, /) -> dict[str, Any]: ...
def can_access_peer(index: int, peer: int, /) -> bool: ...
def catalogue() -> list[dict[str, Any]]: ...
def architectures() -> list[dict[str, Any]]: ...

# launch.c
def plan_launch(
    device: object,
    registers: object,
    static_shared_memory: object,
    dynamic_shared_memory: object,
    shared_memory_per_thread: object,
    barriers: object,
    block_size: object,
    max_block_size: object,
    elements: object,
    name: str | None,
    cls: type[_R],
    mapping: type[dict[str, Any]],
    /,
) -> _R: ...
def launch_cliffs(
    device: object,
    registers: object,
    static_shared_memory: object,
    dynamic_shared_memory: object,
    shared_memory_per_thread: object,
    barriers: object,
    block_size: object,
    max_block_size: object,
    elements: object,
    /,
) -> dict[str, Any]: ...
def launch_curves(
    device: object,
    registers: object,
    static_shared_memory: object,
    dynamic_shared_memory: object,
    shared_memory_per_thread: object,
    barriers: object,
    block_size: object,
    max_block_size: object,
    elements: object,
    /,
) -> dict[str, list[tuple[int, float]]]: ...

# memory.c
def memory_info(cls: type[_R], index: int | None, uuid: str | None, total: int | None, /) -> _R: ...
def max_alloc(
    index: int | None,
    uuid: str | None,
    integrated: bool | None,
    reserve: int,
    verify: bool,
    force: bool,
    /,
) -> dict[str, Any]: ...

# status.c
def start_nvml() -> None: ...
def read_status() -> dict[str, Any]: ...

# runtime.c
def start() -> None: ...
def device_count() -> int: ...
def current_device() -> int: ...
def versions() -> dict[str, int]: ...
def started_uuids() -> list[str] | None: ...
def context_device() -> int | None: ...
def context_fault() -> str | None: ...
def smoke_test(index: int, /) -> bool: ...

# stress.c
def test_memory(index: int, size: int, inject: bool, progress: _Progress, /) -> dict[str, Any]: ...
def test_link(source: int, target: int, inject: bool, /) -> dict[str, Any]: ...
def bench_device(index: int, progress: _Progress, /) -> dict[str, list[float]]: ...
def bench_link(source: int, target: int, /) -> list[float]: ...

# life.c
def life_board(width: int, height: int, seed: int, /) -> bytes: ...
def life_on_cpu(
    board: bytes, width: int, height: int, generations: int, progress: _Progress, /
) -> bytes: ...
def life_on_gpus(
    board: bytes,
    expected: bytes,
    width: int,
    height: int,
    generations: int,
    devices: list[int],
    inject: bool,
    progress: _Progress,
    /,
) -> dict[str, Any]: ...
