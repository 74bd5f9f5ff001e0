"""Makes the real PyTorch's CPU tensors count as the memory of fake GPU 0, and run out there.

The objects, graphs and optimisers are real. Only the allocator is not: it counts each operation's
results, and fails after an operation whose result does not fit.
"""

import weakref
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fakes import inside
from gpuprobe._memory.holders import torch_claims


class Allocator(TorchDispatchMode):
    def __init__(self, capacity):
        super().__init__()
        self.capacity = self.limit = capacity
        self.sizes, self.observers = {}, []
        self.in_use = self.peak = self.failures = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        tensors = (leaf for leaf in tree_leaves(result) if type(leaf) is torch.Tensor)
        storages = {
            t.data_ptr(): t.untyped_storage()
            for t in tensors
            if t.is_cpu and t.layout == torch.strided
        }
        new = {s.data_ptr(): s for s in storages.values() if s.data_ptr() not in self.sizes}
        wanted = sum(storage.nbytes() for storage in new.values())
        if self.in_use + wanted > self.limit:
            del result, storages, new, args, kwargs
            self.fail(wanted)
        for address, storage in new.items():
            self.sizes[address] = storage.nbytes()
            weakref.finalize(storage, self.free, address)
        self.in_use += wanted
        self.peak = max(self.peak, self.in_use)
        return result

    def free(self, address):
        self.in_use -= self.sizes.pop(address)

    def fail(self, wanted):
        self.failures += 1
        for observer in self.observers:
            observer(0, wanted, self.limit, 0)
        raise torch.OutOfMemoryError(
            f"CUDA out of memory. Tried to allocate {wanted / 1024:.2f} KiB. GPU 0 has a total capacity"
        )

    def segments(self):
        """Under a limit the allocator is taken to have reserved that much, and else all the GPU."""
        live = [(address, size, "active_allocated") for address, size in self.sizes.items()]
        return [
            {
                "device": 0,
                "stream": 0,
                "address": address,
                "total_size": size,
                "allocated_size": size if address else 0,
                "blocks": [{"size": size, "state": state}],
            }
            for address, size, state in (*live, (0, self.limit - self.in_use, "inactive"))
        ]


def start(capacity):
    """The fake GPU must have a few MiB more than `capacity`, for its context."""
    allocator = Allocator(capacity)
    inside.set_device(0)
    held = inside.allocate(capacity)

    def set_fraction(fraction):
        inside.free(held)
        allocator.limit = int(fraction * capacity)
        assert inside.allocate(allocator.limit)

    vars(torch.cuda).update(
        is_initialized=lambda: True,
        memory_allocated=lambda index=0: allocator.in_use,
        max_memory_allocated=lambda index=0: allocator.peak,
        reset_peak_memory_stats=lambda: setattr(allocator, "peak", allocator.in_use),
        memory_reserved=lambda index: allocator.limit,
        memory_stats=lambda index: {
            "num_ooms": allocator.failures,
            "allocated_bytes.all.peak": allocator.peak,
        },
        memory_snapshot=allocator.segments,
        mem_get_info=lambda: (capacity - allocator.in_use, capacity),
        get_allocator_backend=lambda: "native",
        set_per_process_memory_fraction=set_fraction,
        get_per_process_memory_fraction=lambda index: allocator.limit / capacity,
        get_device_properties=lambda index: SimpleNamespace(total_memory=capacity),
        current_stream=lambda index: SimpleNamespace(cuda_stream=0),
    )
    torch._C._cuda_attach_out_of_memory_observer = allocator.observers.append
    claim_on, cpu = torch_claims.claim_on, torch.device("cpu")
    torch_claims.claim_on = lambda torch, device, ledger: claim_on(torch, cpu, ledger)
    for queued, _ in torch.cuda._queued_calls:
        if queued.__module__.startswith("gpuprobe"):
            queued()
    allocator.__enter__()
    return allocator
