"""The least rate that a healthy GPU gives: the `expected` and `basis` of a Measurement."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median_high, median_low

from gpuprobe._properties.card_kinds import is_laptop
from gpuprobe._properties.properties import DeviceProperties
from gpuprobe._readings.gpu_status import GpuStatus
from gpuprobe._stress.measurements import Measurement

# CUDA's exact names, since a MIG slice or a variant with less power must not match.
_MEASURED_MODELS = ("NVIDIA H100 80GB HBM3", "NVIDIA H200")
# The lowest share of the peak that healthy cards of those models reached in bench.
_MEASURED_SHARES = {
    "read": 0.95,
    "write": 0.97,
    "copy": 0.89,
    "fp64": 0.99,
    "fp32": 0.99,
    "tf32": 0.97,
    "fp16": 0.89,
    "bf16": 0.93,
    "fp8": 0.91,
    "int8": 0.99,
}
_MARGIN = 0.8  # healthy cards differ by a few percent, so this leaves room for a warm one
_HOST_COPIES = ("host_to_device", "device_to_host")
# Healthy links gave 68% to 88% of their peak on shared hosts, and half the lanes give 44% at most.
_HOST_LINK_SHARE = 0.55
_LIKE_LINKS_SHARE = 0.65
_LOW_POWER_WATTS = 100  # a card such as the T4 or the L4 cannot hold the clock of its peak
_NARROWEST_HBM_BITS = 1024


def _cautious_share(gpu: DeviceProperties, card: GpuStatus | None, is_memory: bool) -> float:
    """Return a share of the peak that a healthy card of a model we never measured should exceed."""
    if is_laptop(gpu.name):
        return 0.4 if is_memory else 0.25
    if gpu.major == 9:  # the chip that we measured, but perhaps with half its power
        return 0.65 if is_memory else 0.6
    if is_memory:  # GDDR keeps its ECC bits among the data, which costs bandwidth
        is_gddr = (gpu.memory_bus_width_bits or 0) < _NARROWEST_HBM_BITS
        return 0.5 if is_gddr and gpu.ecc_enabled else 0.6
    watts = card and card.default_power_limit_watts
    return 0.5 if watts and watts > _LOW_POWER_WATTS else 0.3


def with_expected(item: Measurement, gpu: DeviceProperties, card: GpuStatus | None) -> Measurement:
    """Add the expected rate to a figure of `gpu`, if there is a sound one. `card` is NVML's view."""
    # The rates of an integrated GPU depend on its power mode.
    if not item.peak or item.reason or gpu.integrated:
        return item
    if item.name in _HOST_COPIES:
        if is_laptop(gpu.name):  # many laptops wire fewer lanes than their GPU reports
            return item
        return item._replace(expected=_HOST_LINK_SHARE * item.peak, basis="peak")
    # An MPS server may give its clients only some of the SMs.
    if item.name not in _MEASURED_SHARES or gpu.attributes.get("MpsEnabled"):
        return item
    if gpu.name in _MEASURED_MODELS and not (card and card.mig_enabled):
        share = _MARGIN * _MEASURED_SHARES[item.name]
        return item._replace(expected=share * item.peak, basis="measured")
    share = _cautious_share(gpu, card, is_memory=item.unit == "bytes_per_second")
    return item._replace(expected=share * item.peak, basis="peak")


def with_expected_of_like_links(
    results: Sequence[Measurement],
    gpus: Mapping[int, DeviceProperties],
    routes: Mapping[tuple[int, int], str],
) -> list[Measurement]:
    """Give each direct link an expected rate: a share of the median of the links of its kind.

    `routes` has the kind, such as "NV18", of each link from one GPU to another that NVML knows.
    """
    groups: dict[object, list[Measurement]] = defaultdict(list)
    for item in results:
        if item.peer is None or not item.direct or item.unit == "seconds":
            continue
        if item.device in gpus and item.peer in gpus:
            models = frozenset((gpus[item.device].name, gpus[item.peer].name))
            groups[item.name, models, routes.get((item.device, item.peer))].append(item)
    judged: dict[Measurement, Measurement] = {}
    for group in groups.values():
        # Links of unknown kind may be a mix of NVLink and PCIe, so only a slow minority stands out.
        is_one_kind = (group[0].device, group[0].peer) in routes
        usual = (median_high if is_one_kind else median_low)(item.median for item in group)
        for item in group if len(group) > 1 else ():
            judged[item] = item._replace(expected=_LIKE_LINKS_SHARE * usual, basis="links")
    return [judged.get(item, item) for item in results]
