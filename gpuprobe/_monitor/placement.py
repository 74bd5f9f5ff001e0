"""Where each of NVML's GPUs stands in CUDA, as far as that is certain without starting CUDA."""

from __future__ import annotations

from gpuprobe._monitor.mask import VARIABLE, Selection
from gpuprobe._monitor.nvml_fields import FORBIDDEN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from gpuprobe._monitor.status import GpuStatus

    Places = dict[str | None, int | None]
    """The UUID of each visible GPU, with its CUDA index if that is certain."""


def own_cards(gpus: Sequence[GpuStatus]) -> list[GpuStatus]:
    """The cards that CUDA counts: not those that the system keeps from this process."""
    return [gpu for gpu in gpus if not gpu.is_mig_slice and gpu.error not in FORBIDDEN]


def _cuda_order(cards: list[GpuStatus], environment: Mapping[str, str]) -> list[GpuStatus] | None:
    if any(card.error or card.mig_enabled for card in cards):
        return None
    if len(cards) == 1:
        return cards
    # CUDA puts the fastest first, by a rule of its own. Equals stay in the order of the bus.
    alike = len({card.name for card in cards}) == 1 and cards[0].name
    by_bus = alike or environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if not by_bus or not all(card.pci_bus_id for card in cards):
        return None
    return sorted(cards, key=lambda card: (card.pci_bus_id or "").zfill(16))


def _whole_cards(gpus: Sequence[GpuStatus], uuids: Sequence[object]) -> Places:
    """For cards in no certain order. A card's slices go with it."""
    return {gpu.uuid: None for gpu in gpus if gpu.uuid in uuids or gpu.parent_uuid in uuids}


def _by_uuid(gpus: Sequence[GpuStatus], chosen: list[int | str]) -> Places:
    split = {gpu.uuid for gpu in gpus if gpu.mig_enabled}
    slices = {gpu.uuid for gpu in gpus if gpu.is_mig_slice}
    # How many slices one process gets depends on the driver.
    if split.intersection(chosen) or (len(chosen) > 1 and slices.intersection(chosen)):
        return _whole_cards(gpus, chosen)
    return {str(uuid): index for index, uuid in enumerate(chosen)}


def _predict(gpus: Sequence[GpuStatus], environment: Mapping[str, str]) -> Places | None:
    """None if not even the set of visible GPUs is certain."""
    cards = own_cards(gpus)
    chosen: list[int | str] = list(range(len(cards)))
    if (value := environment.get(VARIABLE)) is not None:
        if "MIG-GPU-" in value:  # an older way to name a slice, which NVML no longer reports
            return None
        selection = Selection(value, len(cards), [gpu.uuid for gpu in gpus if gpu.uuid])
        chosen = selection.chosen[: selection.count]
    if not chosen or isinstance(chosen[0], str):
        return _by_uuid(gpus, chosen)
    if order := _cuda_order(cards, environment):
        return {order[int(place)].uuid: index for index, place in enumerate(chosen)}
    if len(chosen) == len(cards):
        return _whole_cards(gpus, [card.uuid for card in cards if card.uuid])
    return None


def place(
    gpus: Sequence[GpuStatus], environment: Mapping[str, str], seen: Sequence[str | None] | None
) -> tuple[GpuStatus, ...]:
    """The GPUs with `visible` and `index`. `seen` is the driver's own list, which wins."""
    places = _predict(gpus, environment) if seen is None else {u: i for i, u in enumerate(seen)}

    def placed(gpu: GpuStatus) -> GpuStatus:
        if gpu.error in FORBIDDEN:
            return gpu._replace(visible=False, index=None)
        if places is None or gpu.uuid is None:
            return gpu._replace(visible=None, index=None)
        return gpu._replace(visible=gpu.uuid in places, index=places.get(gpu.uuid))

    return tuple(map(placed, gpus))
