"""track(): what the GPUs did while some code or a command ran."""

from gpuprobe._devices.tracking.tracker import Tracker, track, visible_gpus
from gpuprobe._devices.tracking.usage import Usage

__all__ = ["Tracker", "Usage", "track", "visible_gpus"]
