"""The allocators of PyTorch, CuPy and JAX, read in the caller's process."""

from gpuprobe._devices.pools.pool import TITLES, Pool
from gpuprobe._devices.pools.started import read_pools

__all__ = ["TITLES", "Pool", "read_pools"]
