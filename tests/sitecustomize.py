"""Gives a fake machine its own CPUs, memory and /dev/shm, in place of those that run the tests.

Python imports this at its start, since a fake machine has this folder on PYTHONPATH. The variables
FAKE_CPUS, FAKE_SHM_SIZE and FAKE_SHM_FREE change the healthy defaults. A cgroup or a PCI bus
is read only from a root that the test has made.
"""

import gc
import os
import sys


class _System:
    """What the reader of the host's resources asks the module `os`."""

    def cpu_count(self):
        return 64

    def sched_getaffinity(self, pid):
        return range(int(os.environ.get("FAKE_CPUS", 64)))

    def statvfs(self, path):
        size = int(os.environ.get("FAKE_SHM_SIZE", 64 << 30))
        free = int(os.environ.get("FAKE_SHM_FREE", size))
        return os.statvfs_result((4096, 4096, size // 4096, 0, free // 4096, 0, 0, 0, 0, 255))


def _isolate(reader):
    read = reader.read_resources
    reader.os = _System()
    reader.read_meminfo = lambda root: {"MemTotal": 128 << 30}
    reader.read_resources = lambda peers, root: (
        read([], os.devnull) if root == "/" else read(peers, root)
    )


class _Finder:
    """Waits for the import, since other tests watch what `import gpuprobe` loads."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "gpuprobe._host.resource_reader":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), _isolate(module))
        return spec


if "FAKE_MACHINE" in os.environ:
    sys.meta_path.insert(0, _Finder)
    gc.set_threshold(20_000)  # these processes are short, and most of their time goes into imports
