from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Literal, Protocol, TypeAlias, TypedDict, TypeVar, type_check_only

from typing_extensions import Unpack

from gpuprobe import CudaError, DeviceProperties, KernelConfig, MemoryInfo

_Progress: TypeAlias = Callable[[float], object] | None
_T = TypeVar("_T")

# module.c
def bind(*objects: object) -> None: ...

live_devices: dict[int, DeviceProperties]

# constants.c
INT_MAX: int
WARP_SIZE: int
MAX_REGISTERS: int
MAX_BARRIERS: int
PORTABLE_CLUSTER: int
CLUSTER_BLOCKS_PER_SM: int
MAX_SLABS: int
MAX_BOARD_SIDE: int
RESERVED_SHARED: int
CUDA_INVALID_VALUE: int
CUDA_OUT_OF_MEMORY: int
CUDA_NOT_INITIALIZED: int
CUDA_STUB_LIBRARY: int
CUDA_INSUFFICIENT_DRIVER: int
CUDA_DEVICE_UNAVAILABLE: int
CUDA_NO_DEVICE: int
CUDA_INVALID_DEVICE: int
CUDA_INVALID_CONTEXT: int
CUDA_NO_BINARY_FOR_GPU: int
CUDA_ECC_UNCORRECTABLE: int
CUDA_UNSUPPORTED_PTX_VERSION: int
CUDA_CONTAINED: int
CUDA_OPERATING_SYSTEM: int
CUDA_NOT_FOUND: int
CUDA_ILLEGAL_ADDRESS: int
CUDA_LAUNCH_TIMEOUT: int
CUDA_PEER_ACCESS_ALREADY_ENABLED: int
CUDA_CONTEXT_IS_DESTROYED: int
CUDA_ASSERT: int
CUDA_TOO_MANY_PEERS: int
CUDA_HARDWARE_STACK_ERROR: int
CUDA_ILLEGAL_INSTRUCTION: int
CUDA_MISALIGNED_ADDRESS: int
CUDA_INVALID_ADDRESS_SPACE: int
CUDA_INVALID_PC: int
CUDA_LAUNCH_FAILED: int
CUDA_TENSOR_MEMORY_LEAK: int
CUDA_NOT_SUPPORTED: int
CUDA_SYSTEM_NOT_READY: int
CUDA_SYSTEM_DRIVER_MISMATCH: int
CUDA_COMPAT_NOT_SUPPORTED_ON_DEVICE: int
CUDA_MPS_CONNECTION_FAILED: int
CUDA_MPS_RPC_FAILURE: int
CUDA_MPS_SERVER_NOT_READY: int
CUDA_MPS_MAX_CLIENTS_REACHED: int
CUDA_MPS_MAX_CONNECTIONS_REACHED: int
CUDA_MPS_CLIENT_TERMINATED: int
CUDA_TIMEOUT: int
CUDA_EXTERNAL_DEVICE: int
CUDA_INVALID_CLUSTER_SIZE: int
CUDA_UNKNOWN: int

# failure.c
@type_check_only
class CudaFailure(TypedDict):
    code: int
    name: str
    text: str
    call: str
    device: int | None
    forked: bool
    sticky: bool

# arguments.c
def as_integer(value: object, name: str, minimum: int, maximum: int, /) -> int: ...
def as_size(value: object, name: str, /) -> int: ...

# interrupt.c
def enforce_interrupts() -> None: ...

# runtime_api.c
@type_check_only
class Versions(TypedDict):
    driver: int
    runtime: int

def set_time_limit(library: Literal["cuda", "nvml"], seconds: float, /) -> None: ...
def start() -> None: ...
def device_count() -> int: ...
def mask_at_start() -> str | None: ...
def versions() -> Versions: ...
def started_uuids() -> list[str] | None: ...
def context_device() -> int | None: ...
def context_fault() -> str | None: ...
def has_pending_work() -> bool: ...
def thread_context(index: int, /) -> int: ...
def synchronize(index: int, context: int, /) -> float | None: ...
def make_context(
    index: int | None, uuid: str | None, on_wait: _Progress, /
) -> tuple[bool, CudaError | None]: ...
def smoke_test(index: int, /) -> bool: ...

# selector.c
@type_check_only
class _HasUuid(Protocol):
    @property
    def uuid(self) -> str | None: ...

_Gpu = TypeVar("_Gpu", bound=_HasUuid)

def parse_device(device: object, /) -> int | str | DeviceProperties | None: ...
def parse_live_device(device: object, /) -> int | str | None: ...
def find_device(device: object, /) -> DeviceProperties: ...
def catalogue_entry(gpu: DeviceProperties, /) -> DeviceProperties | None: ...
def is_named(gpu: DeviceProperties, name: str, /) -> bool: ...
def match_uuid(gpus: Sequence[_Gpu], prefix: str, /) -> _Gpu: ...

# devices_api.c
def get_gpu_info(idx: int, /) -> str: ...
def can_access_peer(index: int, peer: int, /) -> bool: ...
def catalogue() -> list[DeviceProperties]: ...
def family_cards() -> list[DeviceProperties]: ...
def architectures() -> list[DeviceProperties]: ...

# mask_api.c
@type_check_only
class Mask(TypedDict):
    entries: list[str]
    chosen: list[int | str]  # a place in CUDA's order without the variable, or a UUID
    fault: (  # what is wrong with the first entry that is not in `chosen`
        Literal[
            "empty", "negative", "junk", "too_large", "unknown", "ambiguous", "mixed", "repeated"
        ]
        | None
    )
    visible_count: int
    misread_as: list[int | None]  # for an entry such as "1x", the number that CUDA reads

def read_mask(value: str, count: int | None, uuids: list[str] | None, /) -> Mask: ...

# tracker_api.c
@type_check_only
class Point(TypedDict):
    seconds: float
    used_memory: int | None
    process_memory: int | None
    utilization_percent: float | None
    power_watts: float | None
    temperature_celsius: float | None
    sm_clock_khz: float | None

@type_check_only
class Activity(TypedDict):
    name: str  # one of GP_ACTIVITIES in model/timeline.h
    end: float
    seconds: float  # how long before `end` the mean covers
    mean: float

@type_check_only
class ProcessPeak(TypedDict):
    pid: int
    name: str | None
    peak_memory: int | None

@type_check_only
class Watch(TypedDict):
    peak_memory: int | None
    peak_process_memory: int | None
    energy_joules: float | None
    mean_power_watts: float | None
    activity: list[Activity]
    processes: list[ProcessPeak]
    error: str | None
    error_seconds: float | None
    max_temperature_celsius: int | None
    clock_states: list[tuple[list[str], float]]
    mean_sm_clock_khz: float | None
    xids: list[int] | None
    shared: bool | None
    timeline: list[Point]

def start_tracker(
    uuids: tuple[str, ...],
    interval: float,
    memory_only: bool,
    sensor_interval: float = 0.0,
    root_pid: int = 0,
    /,
) -> object: ...
def read_tracker(tracker: object, /) -> list[Watch]: ...
def stop_tracker(tracker: object, /) -> None: ...

# memory_api.c
@type_check_only
class Allocation(TypedDict):
    obstacle: Literal["integrated", "locked", "shared", "hidden_process", "perhaps_shared"] | None
    refusal: CudaError | None
    host_reserve: int
    bytes: int
    free_before: int | None
    free_during: int | None
    verified: bool
    bad_words: int
    first_bad_offset: int

@type_check_only
class OwnContext(TypedDict):
    context_bytes: int
    allocated_bytes: int
    is_mps_client: bool

@type_check_only
class Caller(TypedDict):
    pid: int
    contexts: Mapping[str, OwnContext]

def wait_for_trial(uuid: str, on_wait: _Progress, /) -> None: ...
def describe_caller() -> Caller: ...
def is_plainly_empty(index: int | None, /) -> bool: ...
def context_indices() -> list[int]: ...
def context_cost(index: int | None, /) -> int: ...
def allocation_around(index: int, address: int, /) -> tuple[int, int] | None: ...
def memory_info(index: int | None, uuid: str | None, total: int | None, /) -> MemoryInfo: ...
def max_alloc(
    index: int | None,
    uuid: str | None,
    integrated: bool | None,
    total: int | None,
    reserve: int,
    verify: bool,
    force: bool,
    /,
) -> Allocation: ...

# status_api.c
@type_check_only
class ProcessReading(TypedDict):
    pid: int | None
    name: str | None
    kind: Literal["compute", "graphics"]
    used_memory: int | None
    foreign: bool | None
    owner: Literal["self", "descendant", "other"] | None

@type_check_only
class GpuReadings(TypedDict):
    nvml_index: int
    name: str | None
    uuid: str | None
    pci_bus_id: str | None
    serial_number: str | None
    vbios: str | None
    is_mig_slice: bool
    parent_uuid: str | None
    processes: list[ProcessReading] | None
    unlisted_memory: int | None
    has_hidden_process: bool | None
    shared: bool | None
    error: str | None
    refused: Mapping[str, str]
    # The rest is the table of nvml/readings.h.
    total_memory: int | None
    free_memory: int | None
    used_memory: int | None
    reserved_memory: int | None
    utilization_percent: int | None
    memory_utilization_percent: int | None
    temperature_celsius: int | None
    memory_temperature_celsius: int | None
    power_watts: float | None
    power_limit_watts: float | None
    default_power_limit_watts: float | None
    energy_joules: float | None
    sm_clock_khz: int | None
    max_sm_clock_khz: int | None
    memory_clock_khz: int | None
    max_memory_clock_khz: int | None
    slowdown_reasons: list[str] | None
    power_throttled_seconds: float | None
    thermal_throttled_seconds: float | None
    ecc_enabled: bool | None
    corrected_ecc_errors: int | None
    uncorrected_ecc_errors: int | None
    remapped_rows: int | None
    uncorrectable_remapped_rows: int | None
    row_remap_pending: bool | None
    row_remap_failed: bool | None
    page_retirement_pending: bool | None
    recovery_action: str | None
    pcie_generation: int | None
    max_pcie_generation: int | None
    pcie_width: int | None
    max_pcie_width: int | None
    pcie_replays: int | None
    nvlinks: int | None
    active_nvlinks: int | None
    nvlink_errors: int | None
    compute_mode: str | None
    fabric_state: str | None
    fabric_faults: list[str] | None
    mig_enabled: bool | None

@type_check_only
class Readings(TypedDict):
    driver: str | None
    gpus: list[GpuReadings]

@type_check_only
class Route(TypedDict):
    nvlinks: int | None
    pcie: Literal["board", "switch", "switches", "host_bridge", "numa_node", "system"] | None

def read_route(nvml_index: int, other: int, /) -> Route: ...
def keep_nvml_open() -> None: ...
def read_status(
    pid: int, contexts: Mapping[str, OwnContext], skipped: Sequence[str] = (), /
) -> Readings: ...
def reading_words(field: str, /) -> list[str]: ...
def compute_mode_name(mode: int, /) -> str | None: ...
def is_integrated(name: str | None, /) -> bool: ...
def pcie_bytes_per_second(generation: int, width: int, /) -> float | None: ...
def pcie_allowed_replays(generation: int, width: int, seconds: float, /) -> float: ...

# diagnosis_api.c
@type_check_only
class Xid(TypedDict):
    severity: Literal["program", "harmless", "doubtful", "grave"]
    action: Literal[
        "none", "restart_program", "reset", "reboot", "check_cables", "ask_support", "look_up"
    ]
    meaning: str | None

@type_check_only
class LogEntry(TypedDict):  # see gp_log_entry in model/kernel_log.h
    topic: str
    host: str | None
    pci_bus_id: str | None
    xid: int | None  # this, severity, action and meaning are None unless it is an Xid or SXid
    count: int
    severity: str | None
    action: str | None
    meaning: str | None
    last_line: str | None
    details: str | None
    first: float  # the seconds of the earliest message, comparable with last[0]
    last: tuple[float, float, int]  # sorts the latest messages by time; last[1] is since boot
    date: float | None
    is_local_time: bool
    seconds_before_end: float | None

@type_check_only
class LogScan(TypedDict):
    entries: list[LogEntry]
    driver_lines: int
    unread_lines: int
    unread_samples: list[str]
    first_seconds: float | None  # since boot, of the first line that gives a time

@type_check_only
class DriverSupport(TypedDict):
    last_branch: int | None
    module: Literal["open", "closed"] | None

@type_check_only
class CudaRelease(TypedDict):
    first_driver: int
    first_jetpack: int
    oldest_capability: tuple[int, int]

def cuda_release(version: str, /) -> CudaRelease | None: ...
def describe_xid(code: int, /) -> Xid: ...
def scan_log(pieces: Iterable[str], /) -> LogScan: ...
def scan_kmsg(descriptor: int, /) -> LogScan: ...
def driver_support(pci_id: int, /) -> DriverSupport: ...

# targets_api.c
def parse_capability(text: str, /) -> tuple[int, int] | None: ...
def target_rank(target: str, capability: tuple[int, int], /) -> int: ...
def surely_runs(target: str, capability: tuple[int, int], /) -> bool: ...
def oldest_driver(
    ptx_version: tuple[int, int], toolkit_major: int, is_zstd: bool, /
) -> tuple[int, int]: ...
def driver_range(capability: tuple[int, int], /) -> tuple[tuple[int, int], tuple[int, int]]: ...

# binary_api.c
@type_check_only
class Image(TypedDict):
    target: str
    version: tuple[int, int]
    compression: Literal["lz4", "zstd"] | None
    offset: int
    stored_size: int
    is_link_input: bool
    container: int  # the same for all images that were built from one source file
    size: int
    bundle: tuple[int, int] | None  # if stored with other images: its offset, and the size of all

@type_check_only
class CubinKernel(TypedDict):
    mangled_name: str
    arch: str
    registers: int
    static_shared_memory: int
    barriers: int
    max_block_size: int | None
    required_block_size: int | None
    stack: int | None
    relocatable: bool
    cluster_size: tuple[int, int, int] | None
    _max_cluster_blocks: int | None
    _needs_cluster: bool
    _grid_counts_clusters: bool
    _uses_tensor_memory: bool
    _uses_dynamic_shared: bool

@type_check_only
class Cubin(TypedDict):
    kernels: list[CubinKernel]
    toolkit_major: int  # 0 if the cubin does not name its toolkit

def find_images(source: bytes | int, offset: int, size: int, /) -> list[Image]: ...
def read_cubin(source: bytes | int, offset: int, size: int, /) -> Cubin: ...

# heap_api.c
def instances_of(types: tuple[type[_T], ...], /) -> list[_T]: ...
def list_if_threads_at(
    places: dict[int, tuple[FrameType, int]], values: Iterator[_T], /
) -> list[_T] | None: ...

# linkage_api.c
@type_check_only
class Linkage(TypedDict):
    machine: int  # ELF's number for the processor
    has_fatbin: bool
    needed: list[str]

def read_linkage(descriptor: int, size: int, /) -> Linkage: ...

# function_api.c
@type_check_only
class FunctionAttributes(TypedDict):
    name: str | None
    num_regs: int
    shared_size_bytes: int
    local_size_bytes: int
    max_threads_per_block: int
    binary_version: int
    preferred_shared_memory_carveout: int
    cluster_size_must_be_set: int
    required_cluster_width: int
    required_cluster_height: int
    required_cluster_depth: int

def read_function(handle: int, device: int, /) -> FunctionAttributes: ...

# launch_inputs.h
@type_check_only
class LaunchInputs(TypedDict, total=False):
    name: str | None
    registers: int | None
    static_shared_memory: int | str | None
    dynamic_shared_memory: int | str | None
    shared_memory_per_thread: int | str | None
    barriers: int | None
    block_size: int | Sequence[int] | None
    max_block_size: int | None
    elements: int | Sequence[int] | None
    cluster_size: int | Sequence[int] | None
    carveout: int | None
    stack: int | None
    spill_stores: int | None
    assumed: tuple[str, ...]

# launch_api.c
def plan_launch(device: DeviceProperties, /, **inputs: Unpack[LaunchInputs]) -> KernelConfig: ...

# cliffs_api.c
@type_check_only
class Variant(TypedDict):
    registers: int
    barriers: int
    block_size: int
    blocks: int
    shared: int
    occupancy: float

@type_check_only
class Cliffs(TypedDict):
    leaner: Variant | None
    resized: Variant | None
    leaner_sized: Variant | None
    heavier: Variant | None

@type_check_only
class Curves(TypedDict):
    block_size: list[tuple[int, float]]
    registers: list[tuple[int, float]]
    shared_memory: list[tuple[int, float]]

def launch_cliffs(device: DeviceProperties, /, **inputs: Unpack[LaunchInputs]) -> Cliffs: ...
def launch_curves(device: DeviceProperties, /, **inputs: Unpack[LaunchInputs]) -> Curves: ...

# stress_api.c
@type_check_only
class StepVerdict(TypedDict):
    cleanup: str | None  # the call that failed during clean-up, in words

@type_check_only
class TestedMemory(TypedDict):
    bytes: int
    bytes_per_second: float  # read plus written, over all passes
    bad_words: int
    first_bad_offset: int | None
    last_bad_offset: int | None
    read_as_one: int  # a mask of the bits that were wrongly 1 in any word
    read_as_zero: int

@type_check_only
class MemoryVerdict(StepVerdict):
    memory: TestedMemory

@type_check_only
class LinkVerdict(StepVerdict):
    direct: bool
    bytes: int
    bad_bits: int
    first_bad_offset: int | None
    last_method: Literal["copy", "stores", "loads"]  # the one that failed, if any did

@type_check_only
class Unit(TypedDict):
    name: str
    covered_sms: int
    wrong_sms: list[int]
    lost_blocks: int  # blocks that wrote no result
    all_wrong_alike: bool

@type_check_only
class ComputeVerdict(StepVerdict):
    units: list[Unit]

def test_memory(index: int, size: int, inject: bool, progress: _Progress, /) -> MemoryVerdict: ...
def test_link(source: int, target: int, inject: bool, /) -> LinkVerdict: ...
def test_compute(
    index: int,
    seed: int,
    faulty_unit: str | None,
    progress: _Progress,
    as_sm: int = 0,
    /,
) -> ComputeVerdict: ...

# burn_api.c
@type_check_only
class Heat(TypedDict):
    type: str  # the number type of a matrix product that heats the GPU
    operations: float
    seconds: float

@type_check_only
class BurnState(TypedDict):
    units: list[Unit]
    heat: list[Heat]  # the type that training would use comes first
    seconds: float  # under load or in a pause, but not while suspended
    rates: list[tuple[float, float]]  # (seconds, FLOP/s of the first type)
    rounds: int
    memory: TestedMemory
    link_bytes: int
    bad_words_by_host: int
    bad_words_by_peer: int
    silent_seconds: float
    is_running: bool
    has_failed: bool
    error: CudaError | None

def burn_in(
    gpus: list[tuple[int, int]],
    seed: int,
    seconds: float,
    watch: Callable[[list[BurnState]], bool],
    progress: _Progress,
    /,
) -> StepVerdict: ...

# bench_api.c
@type_check_only
class Workload(TypedDict):
    name: str
    title: str
    unit: Literal["bytes_per_second", "flops", "seconds"]
    peak: Literal["memory", "shared_memory", "host_link", "both_ways", "arithmetic"] | None
    scope: Literal["one_gpu", "two_gpus", "all_gpus"]

@type_check_only
class Timed(TypedDict):
    workload: Workload
    samples: list[float]
    instruction: str | None
    misses_peak: bool
    direct: bool | None

def workloads() -> list[Workload]: ...
def bench_device(index: int, progress: _Progress, all: bool = False, /) -> list[Timed]: ...
def bench_link(source: int, target: int, all: bool = False, /) -> list[Timed]: ...
def bench_all_gpus(gpus: tuple[tuple[int, int], ...], /) -> list[list[Timed]]: ...
def load_host_link(index: int, seconds: float, /) -> None: ...

# life_api.c
@type_check_only
class LifeVerdict(StepVerdict):
    wrong_cells: list[int]
    first_wrong_row: int | None
    first_wrong_column: int | None
    gpu_seconds: float

def life_board_bytes(width: int, height: int, /) -> int: ...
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
) -> LifeVerdict: ...
