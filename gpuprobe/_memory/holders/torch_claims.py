"""Sorts PyTorch's live tensors into weights, gradients, optimiser state, activations and the rest."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

from gpuprobe import _core
from gpuprobe._memory.holders.ledger import Ledger, Storage
from gpuprobe._memory.holders.objects import class_attributes, instance_dict, is_a, within
from gpuprobe._memory.holders.torch_threads import SafeReader

_WRAPPER_DEPTH = 2  # from a subclass such as DTensor to the plain tensors in its attributes
_STATE_DEPTH = 6  # from an optimiser, or from the hook of a checkpoint, to its tensors


def _held_dict(module: object, name: str) -> list[Any]:
    held = instance_dict(module).get(name)
    return list(dict.values(held)) if is_a(held, dict) else []  # type: ignore[arg-type]


def _models(modules: list[Any]) -> Iterator[list[object]]:
    """Yield each module that is no part of another, followed by all its parts."""
    parts = {id(part) for module in modules for part in _held_dict(module, "_modules")}
    for model in (module for module in modules if id(module) not in parts):
        family = {id(model): model}
        for module in (queue := [model]):
            new = {id(p): p for p in _held_dict(module, "_modules") if id(p) not in family}
            family |= new
            queue += new.values()
        yield queue


def _weights(modules: list[object]) -> list[object]:
    held = (_held_dict(module, name) for module in modules for name in ("_parameters", "_buffers"))
    return [tensor for tensors in held for tensor in tensors if tensor is not None]


@cache
def _saved_fields(kind: type) -> list[Any]:
    """List the descriptors that give a node's saved tensors without running their unpack hooks."""
    fields = (item for base in kind.__mro__ for item in class_attributes(base).items())
    return [field for name, field in fields if name.startswith("_raw_saved_")]


class TorchClaims:
    """Reads tensors through the base class's own descriptors, which no subclass can override."""

    def __init__(self, torch: Any, device: object, ledger: Ledger) -> None:
        self._torch, self._device, self._ledger = torch, device, ledger
        self._base = torch.Tensor.__base__
        self._plain_types = (torch.Tensor, torch.nn.Parameter)
        self._reader = SafeReader(is_inside_backward=torch._C._current_graph_task_id() != -1)
        self._seen: dict[int, object] = {}
        self._nodes: dict[int, object] = {}

    def _read(self, tensor: object, name: str) -> Any:
        """Give a property of the tensor, or None if another thread is in the way."""
        lazy_read = map(getattr(self._base, name).__get__, [tensor])
        with suppress(RuntimeError):  # another thread's garbage collection has emptied the tensor
            return next(iter(self._reader.read(lazy_read)), None)
        return None

    def _storage(self, tensor: object) -> Storage | None:
        with suppress(RuntimeError):  # a sparse tensor, or a wrapper, has no storage
            storage = self._base.untyped_storage(tensor)
            if storage.device == self._device and (address := storage.data_ptr()):
                return address, storage.nbytes()
        return None

    def _storages(self, values: Iterable[object]) -> Iterator[Storage | None]:
        for value in values:
            if type(value) in self._plain_types:
                yield self._storage(value)
            elif is_a(value, self._base):
                parts = within([value], _WRAPPER_DEPTH, {})
                yield from (self._storage(part) for part in parts if is_a(part, self._base))

    def _gradients(self, tensors: Iterable[object]) -> Iterator[Storage | None]:
        # Asking any other tensor for its gradient gives a warning.
        leaves = (t for t in tensors if is_a(t, self._base) and self._read(t, "is_leaf"))
        return self._storages(self._read(leaf, "grad") for leaf in leaves)

    def _saved(self, node: Any) -> Iterator[tuple[object, object]]:
        """Yield the data of each tensor that a node has saved, with its hook for unpacking or None."""
        kind: Any = type(node)
        for field in _saved_fields(kind):
            # RuntimeError means that backward() has freed the saved tensors. AttributeError means
            # an older PyTorch, whose SavedTensor has no `data`.
            with suppress(RuntimeError, AttributeError):
                saved = map(field.__get__, [node])  # not read until SafeReader finds that safe
                each = chain.from_iterable(saved) if type(field.__get__(node)) is tuple else saved
                yield from self._reader.read(map(attrgetter("data", "unpack_hook"), each))

    def _kept_by(self, keepers: list[object]) -> Iterator[object]:
        for value in within(keepers, _STATE_DEPTH, self._seen):
            yield value
            if type(value) is list:  # a checkpoint's inputs, which the garbage collector cannot see
                saved = (item for item in value if type(item) is self._torch.autograd.SavedTensor)
                yield from (getattr(item, "data", None) for item in saved)

    def _claim_graph(self, tensor: object, last_node: Any, is_newest: bool) -> None:
        """Claim what the autograd graph behind `tensor` has saved, apart from nodes already visited."""
        held: list[object] = []
        is_checkpointed = False
        nodes = [last_node]
        while nodes:
            if (node := nodes.pop()) is None or id(node) in self._nodes:
                continue
            self._nodes[id(node)] = node
            nodes += (earlier for earlier, _ in node.next_functions)
            # A hook, or a custom function, keeps its tensors in Python objects.
            keepers = [node] if is_a(node, self._torch._C._FunctionBase) else []
            for data, hook in self._saved(node):
                held.append(data)
                keepers += [data, hook] if hook else []
                is_checkpointed |= type(data).__module__ == "torch.utils.checkpoint"
            is_checkpointed |= type(node).__name__ == "CheckpointFunctionBackward"
            held += self._kept_by(keepers) if keepers else ()
        claim = self._ledger.claim("activations", [tensor], self._storages(held))
        claim.is_old_graph, claim.is_checkpointed = not is_newest, is_checkpointed

    def _claim_graphs(self, tensors: list[object]) -> None:
        """Start from the newest result. What older results hold beyond that is no longer needed."""
        results = [(node, tensor) for tensor in tensors if (node := self._read(tensor, "grad_fn"))]
        results.sort(key=lambda result: -result[0]._sequence_nr())
        for position, (node, tensor) in enumerate(results):
            self._claim_graph(tensor, node, is_newest=position == 0)

    def claim_all(self) -> None:
        torch, claim = self._torch, self._ledger.claim
        kinds = (self._base, torch.nn.Module, torch.optim.Optimizer)
        live = _core.instances_of(kinds)
        tensors, modules, optimizers = ([v for v in live if is_a(v, kind)] for kind in kinds)
        self._seen = {id(value): value for value in (*modules, *optimizers)}
        models = [(family[:2], _weights(family)) for family in _models(modules)]
        models += (([], [t]) for t in tensors if is_a(t, torch.nn.Parameter))
        for outer_modules, weights in models:
            # The user may know a model only inside a wrapper such as DDP, or through its optimiser.
            owners = outer_modules + weights[:1]
            claim("weights", owners, self._storages(weights))
            claim("gradients", owners, self._gradients(weights))
        for optimizer in optimizers:
            state = within(list(instance_dict(optimizer).values()), _STATE_DEPTH, self._seen)
            claim("optimizer", [optimizer], self._storages(state))
        self._claim_graphs(tensors)
        for tensor in tensors:
            claim("gradients", [tensor], self._gradients([tensor]))
        for tensor in tensors:
            claim("tensors", [tensor], [self._storage(tensor)])


def claim_on(torch: Any, device: object, ledger: Ledger) -> None:
    with torch._C.DisableTorchFunction():  # or a subclass, or a mode, would see each of our reads
        TorchClaims(torch, device, ledger).claim_all()
