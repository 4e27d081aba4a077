"""Asks NVML about each GPU. Unlike the other payloads, this one runs in the doctor's own Python."""

from __future__ import annotations

import ctypes
import os

import pynvml

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

LIBRARY_NOT_FOUND = 12
UNCORRECTED, SINCE_LOAD = 1, 0
JOB_IDS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "RAY_JOB_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")
RANKS = ("RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "HOROVOD_RANK", "SLURM_PROCID", "TF_CONFIG")


def ask(function: str, *arguments: Any) -> Any:
    """None where this driver or this GPU has no answer."""
    try:
        answer = getattr(pynvml, function)(*arguments)
    except (pynvml.NVMLError, AttributeError, UnicodeError):
        return None
    return answer.decode(errors="replace") if isinstance(answer, bytes) else answer


def is_of_job(process: Any, job: Any) -> bool:
    """Whether it is the job itself, a process that started it or that it started, or another of its ranks."""
    parents, ours = process.parents(), job.parents()
    if process == job or process in ours or job in parents:
        return True
    if process.username() != job.username():
        return False
    theirs = process.environ()
    shared = [name for name in JOB_IDS if os.environ.get(name)]
    if shared:
        return bool(theirs.get(shared[0]) == os.environ[shared[0]])
    # Without a job's id: two ranks of one launcher, each perhaps behind a wrapper script.
    launchers = {each.pid for each in parents[:2]} & {each.pid for each in ours[:2]}
    return bool(launchers) and any(name in theirs and name in os.environ for name in RANKS)


def describe_process(entry: Any, computes: bool, job: int) -> dict[str, Any]:
    import psutil

    facts = {"pid": entry.pid, "used_bytes": entry.usedGpuMemory, "computes": computes}
    try:
        process = psutil.Process(entry.pid)
        facts.update(name=process.name(), user=process.username())
        facts["own_job"] = is_of_job(process, psutil.Process(job))
    except (psutil.Error, OSError):
        pass  # gone, another user's, or in another PID namespace
    return facts


def describe(index: int, job: int) -> dict[str, Any]:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    except pynvml.NVMLError as error:
        return {"index": index, "error": str(error)}
    memory, pci = ask("nvmlDeviceGetMemoryInfo", handle), ask("nvmlDeviceGetPciInfo", handle)
    capability, mig = ask("nvmlDeviceGetCudaComputeCapability", handle), ask("nvmlDeviceGetMigMode", handle)
    bus_id = pci and (pci.busId.decode() if isinstance(pci.busId, bytes) else pci.busId)
    processes = {
        entry.pid: (entry, kind == "Compute")
        for kind in ("Graphics", "Compute")
        for entry in ask(f"nvmlDeviceGet{kind}RunningProcesses", handle) or ()
    }
    return {
        "index": index,
        "name": ask("nvmlDeviceGetName", handle),
        "uuid": ask("nvmlDeviceGetUUID", handle),
        "bus_id": bus_id and bus_id.lower()[-12:],
        "capability": capability and f"{capability[0]}.{capability[1]}",
        "total_bytes": memory and memory.total,
        "free_bytes": memory and memory.free,
        "compute_mode": ask("nvmlDeviceGetComputeMode", handle),
        "mig": mig and bool(mig[0]),
        "ecc_errors": ask("nvmlDeviceGetTotalEccErrors", handle, UNCORRECTED, SINCE_LOAD),
        "throttle_reasons": ask("nvmlDeviceGetCurrentClocksThrottleReasons", handle),
        "pcie_width": ask("nvmlDeviceGetCurrPcieLinkWidth", handle),
        "pcie_max_width": ask("nvmlDeviceGetMaxPcieLinkWidth", handle),
        "processes": [describe_process(entry, computes, job) for entry, computes in processes.values()],
    }


def main(request: dict[str, Any], emit: Callable[..., None]) -> None:
    try:
        # The copy that TensorFlow would get, not the one that pynvml would find.
        pynvml.nvmlLib = ctypes.CDLL(request["path"])
        pynvml.nvmlInit()
    except OSError as error:
        emit(code=LIBRARY_NOT_FOUND, error=str(error))
    except pynvml.NVMLError as error:
        emit(code=error.value, error=str(error))
    else:
        emit(code=0, driver_version=ask("nvmlSystemGetDriverVersion"))
        for index in range(ask("nvmlDeviceGetCount") or 0):
            emit(device=describe(index, request["job"] or request["doctor"]))
