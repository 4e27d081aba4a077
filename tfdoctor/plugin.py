"""The API that checks are written against, the built-in ones included."""

from tfdoctor import knowledge, paths, sonames
from tfdoctor.facts import Undetermined, Unknown, known, or_none
from tfdoctor.finding import Finding, Severity, Summary
from tfdoctor.prediction import (
    MINIMUM_FREE_BYTES,
    driver_is_wedged,
    listable_gpus,
    nvml_view,
    predicted_gpu_count,
    visible_gpus,
    why_ignored,
)
from tfdoctor.registry import Check, Output, Skip, check
from tfdoctor.remedy import (
    MENDED_MARK,
    ByHand,
    EditLine,
    ExposeLibraries,
    InstallPackages,
    Remedy,
    RunAsRoot,
    SetVariable,
    SetXlaRoot,
    Step,
    WriteAsRoot,
    installer_commands,
)
from tfdoctor.snapshot import Snapshot
from tfdoctor.snapshot.cuda import Copy, Cudnn, CudnnCopy, Library, Tool, Toolkit, Toolkits
from tfdoctor.snapshot.execution import KERNEL_STAGES, Execution, Outcome, Stage, StageResult
from tfdoctor.snapshot.host import (
    CudaDevice,
    CudaInit,
    Driver,
    GpuProcess,
    Health,
    Kernel,
    Machine,
    NvmlDevice,
    PciDevice,
)
from tfdoctor.snapshot.python import Build, Interpreter, Package, Terminal
from tfdoctor.snapshot.shell import Assignment, PathEntry
from tfdoctor.throughput import Figure, figures
from tfdoctor.versions import dotted, numbers

ERROR, WARNING, INFO = Severity.ERROR, Severity.WARNING, Severity.INFO

__all__ = [
    "ERROR",
    "INFO",
    "KERNEL_STAGES",
    "MENDED_MARK",
    "MINIMUM_FREE_BYTES",
    "WARNING",
    "Assignment",
    "Build",
    "ByHand",
    "Check",
    "Copy",
    "CudaDevice",
    "CudaInit",
    "Cudnn",
    "CudnnCopy",
    "Driver",
    "EditLine",
    "Execution",
    "ExposeLibraries",
    "Figure",
    "Finding",
    "GpuProcess",
    "Health",
    "InstallPackages",
    "Interpreter",
    "Kernel",
    "Library",
    "Machine",
    "NvmlDevice",
    "Outcome",
    "Output",
    "Package",
    "PathEntry",
    "PciDevice",
    "Remedy",
    "RunAsRoot",
    "SetVariable",
    "SetXlaRoot",
    "Severity",
    "Skip",
    "Snapshot",
    "Stage",
    "StageResult",
    "Step",
    "Summary",
    "Terminal",
    "Tool",
    "Toolkit",
    "Toolkits",
    "Undetermined",
    "Unknown",
    "WriteAsRoot",
    "check",
    "dotted",
    "driver_is_wedged",
    "figures",
    "installer_commands",
    "knowledge",
    "known",
    "listable_gpus",
    "numbers",
    "nvml_view",
    "or_none",
    "paths",
    "predicted_gpu_count",
    "sonames",
    "visible_gpus",
    "why_ignored",
]
