"""Prints this machine's first GPU as an entry for tests/data/recordings.json.

It asks cuda.bindings, not gpuprobe, so that the recording is independent of what it tests.
"""

import json

from cuda.bindings import runtime

_, properties = runtime.cudaGetDeviceProperties(0)
answers = {
    name.removeprefix("cudaDevAttr"): runtime.cudaDeviceGetAttribute(attribute, 0)
    for name, attribute in runtime.cudaDeviceAttr.__members__.items()
}
attributes = {name: value for name, (code, value) in answers.items() if not code}
print(
    json.dumps(
        {
            "name": properties.name.decode(),
            "memory": properties.totalGlobalMem,
            "attributes": attributes,
        }
    )
)
