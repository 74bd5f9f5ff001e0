"""Merges a compiler's log into the binary of the same build, which has the launch bounds."""

from __future__ import annotations

from typing import Any

Record = dict[str, Any]
_SPILLS = ("spill_stores", "spill_loads")
_FIGURES = ("registers", "static_shared_memory", "stack")


def _same_build(logged: Record, built: Record) -> bool:
    """Say whether the figures agree. The log of another build must not vouch for this binary."""
    return all(logged.get(figure) in (None, built[figure]) for figure in _FIGURES)


def merge_logs(binaries: list[Record], logs: list[list[Record]]) -> list[str]:
    """Give the binaries' records their spills, and take those records out of the logs.

    Return the names of the kernels whose log and binary disagree. Both then stay as they are.
    """
    by_name: dict[str, list[Record]] = {}
    for record in binaries if logs else ():
        by_name.setdefault(record["name"], []).append(record)
    disagreeing = []
    for log in logs:
        unmerged = []
        for logged in log:
            builds = [
                b for b in by_name.get(logged["name"], ()) if logged["arch"] in (None, b["arch"])
            ]
            same = [built for built in builds if _same_build(logged, built)]
            for built in same:
                for figure in _SPILLS:
                    known = [r[figure] for r in (built, logged) if r.get(figure) is not None]
                    built[figure] = max(known, default=None)
            if not same:
                unmerged.append(logged)
                disagreeing += [logged["name"]] if builds else []
        log[:] = unmerged
    return disagreeing
