"""A program that demangles each line of its input with the system's C++ runtime.

It stands alone, so that it starts without the package. naming.py says why it is a process.
"""

import ctypes
import resource
import sys

_MAX_MEMORY = 1 << 30
_MAX_GROWTH = 200  # the names in NVIDIA's libraries stay far below this


def _runtime() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return ctypes.CDLL("libc++abi.so.1")


def main() -> None:
    demangle, free = _runtime()["__cxa_demangle"], ctypes.CDLL(None).free
    demangle.restype, free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY, _MAX_MEMORY))
    for line in sys.stdin.buffer:
        address = demangle(line.rstrip(), None, None, None)
        name = ctypes.string_at(address) if address else b""
        free(address)
        sys.stdout.buffer.write((name if len(name) <= _MAX_GROWTH * len(line) else b"") + b"\n")
        sys.stdout.buffer.flush()  # so that a name that crashes this costs none before it


if __name__ == "__main__":
    main()
