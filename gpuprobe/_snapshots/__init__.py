"""Saves, opens and compares the state of machines."""

from gpuprobe._snapshots.comparison import compare
from gpuprobe._snapshots.machine_state import Snapshot, snapshot, snapshot_path
from gpuprobe._snapshots.snapshot_file import load_snapshot, read_snapshot

__all__ = ["Snapshot", "compare", "load_snapshot", "read_snapshot", "snapshot", "snapshot_path"]
