"""Rules for libcuda, the half of the driver that is loaded into the process."""

from __future__ import annotations

from gpuprobe._diagnosis import facts
from gpuprobe._diagnosis.facts import Survey
from gpuprobe._diagnosis.hardware_rules import GIVE_GPUS, WINDOWS_DRIVER, on_host
from gpuprobe._report import Finding, finding
from gpuprobe._units import labelled, listed

_FIRST_RELEASES = {"11": 450, "12": 525, "13": 580}  # from NVIDIA's CUDA compatibility guide
_WSL_FOLDER = "/usr/lib/wsl/"
REBOOT = "Reboot, so that the kernel module of the installed driver is loaded."


def driver_for(cuda: str) -> str:
    """Which driver programs built with this CUDA version need."""
    major = cuda.partition(".")[0]
    release = _FIRST_RELEASES.get(major)
    return f"driver {release} or later" if release else f"a driver for CUDA {major}"


def _evidence(survey: Survey) -> dict[str, object]:
    setting, entry = survey.start.chosen_by or (None, None)
    return {
        "path": survey.start.library,
        "chosen_by": setting,
        "entry": entry,
        "version": survey.versions["driver"],
        "module_version": survey.host.module_version,
        "cuda_driver": survey.versions["cuda_driver"],
        "loader_error": survey.start.loader_error,
        "code": survey.code,
    }


def _cause(survey: Survey, id: str, message: str, fix: str) -> Finding:
    return finding(id, "fail", message, fix=fix)._replace(evidence=_evidence(survey))


def _origin(survey: Survey) -> str:
    path = survey.start.library or "libcuda.so.1"
    if not survey.start.chosen_by:
        return path
    setting, entry = survey.start.chosen_by
    return f"{path}, chosen by the entry {entry!r} of {setting}"


def _removal(survey: Survey) -> str:
    if not survey.start.chosen_by:
        return (
            "Take that file off the loader's path. `ldconfig -p | grep libcuda` lists the others."
        )
    setting, entry = survey.start.chosen_by
    refresh = ", and run `sudo ldconfig`" if setting.startswith("/") else ""
    return f"Remove {entry!r} from {setting}{refresh}."


def _is_compat(survey: Survey) -> bool:
    places = (survey.start.library or "", *(survey.start.chosen_by or ()))
    return any("compat" in place.split("/") or "/cuda-compat" in place for place in places)


def _stub(survey: Survey) -> Finding | None:
    if survey.code != facts.STUB:
        return None
    message = (
        f"CUDA loaded the toolkit's stub, which is only for linking, in place of the driver: "
        f"{_origin(survey)}."
    )
    return _cause(survey, "library.stub", message, _removal(survey))


def _how_to_get_it(survey: Survey) -> str:
    host = survey.host
    capabilities = host.environment.get("NVIDIA_DRIVER_CAPABILITIES")
    if host.container and capabilities and {"compute", "all"}.isdisjoint(capabilities.split(",")):
        return (
            f"NVIDIA_DRIVER_CAPABILITIES={capabilities!r} leaves it out. Start the container with "
            "`-e NVIDIA_DRIVER_CAPABILITIES=compute,utility`."
        )
    if host.container:
        return f"{GIVE_GPUS} If the library is mounted already, put its folder on LD_LIBRARY_PATH."
    fixes = {
        "wsl2": f"Put {_WSL_FOLDER}lib on LD_LIBRARY_PATH. If it is not there: {WINDOWS_DRIVER}",
        "jetson": "Run `sudo apt install nvidia-jetpack`.",
    }
    package = "Install the driver's libraries (libnvidia-compute, libcuda1 or nvidia-driver-cuda)"
    return fixes.get(host.platform, f"{package}, or put their folder on LD_LIBRARY_PATH.")


def _missing(survey: Survey) -> Finding | None:
    if survey.code != facts.INSUFFICIENT_DRIVER or survey.versions["cuda_driver"]:
        return None
    complaint = survey.start.loader_error or ""
    if complaint and not complaint.startswith("libcuda.so.1: cannot open"):
        message = f"The NVIDIA driver's library cannot be loaded: {complaint}."
        fix = "Reinstall the driver, or take the damaged file off the loader's path."
        return _cause(survey, "library.missing", message, fix)
    message = "There is an NVIDIA GPU, but the driver's library, libcuda.so.1, was not found."
    return _cause(survey, "library.missing", message, _how_to_get_it(survey))


def _native_on_wsl(survey: Survey) -> Finding | None:
    # Only the Linux driver has its release in the file's name.
    native = survey.versions["driver"] and not (survey.start.library or "").startswith(_WSL_FOLDER)
    if survey.host.platform != "wsl2" or not native or survey.code is None:
        return None
    message = (
        f"CUDA loaded a Linux driver, which cannot work in WSL2, in place of the one in "
        f"{_WSL_FOLDER}lib: {_origin(survey)}."
    )
    fix = (
        "Remove the Linux driver's packages (`sudo apt purge 'libnvidia-compute-*'`), or put "
        f"{_WSL_FOLDER}lib first on LD_LIBRARY_PATH."
    )
    return _cause(survey, "library.wsl", message, fix)


def _releases(survey: Survey) -> str:
    library = survey.versions["driver"] or "of an unknown release"
    module = survey.host.module_version or survey.status.driver or "of another"
    return f"the library is {library}, and the kernel module {module}"


def _compat(survey: Survey) -> Finding | None:
    problems = {
        facts.DRIVER_MISMATCH: "does not fit the host's driver",
        facts.COMPAT_UNSUPPORTED: "is not supported on this card (it is for data-centre GPUs)",
    }
    if survey.code not in problems or not _is_compat(survey):
        return None
    message = (
        f"CUDA loaded a compat library that {problems[survey.code]}: {_origin(survey)}; "
        f"{_releases(survey)}."
    )
    fix = _removal(survey)
    if survey.code == facts.COMPAT_UNSUPPORTED:
        fix += " If the host's driver is then too old, upgrade it or use an image with older CUDA."
    return _cause(survey, "library.compat", message, fix)


def _mismatch(survey: Survey) -> Finding | None:
    library, module = survey.versions["driver"], survey.host.module_version
    differ = library and module and library != module and not _is_compat(survey)
    said_so = survey.code in (facts.DRIVER_MISMATCH, facts.COMPAT_UNSUPPORTED)
    masked = "CUDA_VISIBLE_DEVICES" in survey.host.environment
    unexplained = survey.code == facts.UNKNOWN or (survey.code == facts.NO_DEVICE and not masked)
    if not said_so and not (differ and unexplained):
        return None
    message = f"The two halves of the driver do not fit: {_releases(survey)}. CUDA loaded {_origin(survey)}."
    fix = REBOOT
    if (survey.start.chosen_by or ("",))[0].startswith("LD_"):
        fix = f"{_removal(survey)} If that is the installed driver: {REBOOT}"
    elif survey.host.container:
        fix = (
            "Take the driver's libraries out of the image. If they are the host's, reboot the host."
        )
    return _cause(survey, "library.mismatch", message, fix)


def _too_old(survey: Survey) -> Finding | None:
    if survey.code != facts.INSUFFICIENT_DRIVER:
        return None
    runtime = survey.versions["cuda_runtime"] or "12"
    message = (
        f"The NVIDIA driver is too old: it supports CUDA {survey.versions['cuda_driver']}, and "
        f"gpuprobe was built with CUDA {runtime}."
    )
    fix = on_host(survey, f"Install {driver_for(runtime)}.")
    return _cause(survey, "library.too_old", message, fix)


def library_holds(survey: Survey) -> Finding:
    if not survey.versions["cuda_driver"]:
        return finding("library", "skip", "The driver's library gave no answer.")
    parts = listed(
        labelled("Driver {}", survey.versions["driver"]) or "The driver",
        f"for CUDA {survey.versions['cuda_driver']}",
        labelled("from {}", survey.start.library),
        "a compat library" if _is_compat(survey) else None,
    )
    return finding("library", "pass", f"{parts}.")._replace(evidence=_evidence(survey))


RULES = (_stub, _missing, _native_on_wsl, _compat, _mismatch, _too_old)
