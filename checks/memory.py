"""Check: free GPU memory, and who holds the rest."""

from collections.abc import Sequence

from tfdoctor.plugin import (
    ERROR,
    INFO,
    MINIMUM_FREE_BYTES,
    WARNING,
    ByHand,
    Finding,
    NvmlDevice,
    Output,
    Remedy,
    Skip,
    Snapshot,
    Stage,
    Summary,
    check,
    known,
    nvml_view,
    visible_gpus,
)

from .common import size

LOW_SHARE = 0.1


@check("memory", ids=["gpu-memory-exhausted"])
def memory(snapshot: Snapshot) -> Output:
    """Free memory on each visible GPU, and the processes that hold the rest."""
    known(snapshot.driver)
    gpus = visible_gpus(snapshot)
    if not gpus:
        raise Skip("the driver shows no GPU")
    devices = [view for gpu in gpus if (view := nvml_view(snapshot, gpu)) and view.free_bytes is not None]
    if len(devices) < len(gpus):
        raise Skip("NVML does not report the free memory")
    least, most = (size(choose(each.free_bytes or 0 for each in devices)) for choose in (min, max))
    amount = least if least == most else f"{least} to {most}"
    yield Summary(f"{amount} free" + (" on each GPU" if len(devices) > 1 else ""), _holders(devices))

    full = [each for each in devices if _available(each) < MINIMUM_FREE_BYTES]
    if len(full) == len(devices):
        title = f"The GPU's memory is taken: {most} is free, too little for TensorFlow to start."
        text = (
            "Wait for those processes, or end them if they are yours. An idle notebook kernel keeps all that it took."
        )
        yield Finding(
            "gpu-memory-exhausted",
            ERROR,
            title,
            _holders(full),
            Remedy("Free the memory", (ByHand(text),)),
            Stage.PLACEMENT,
        )
    elif full:
        title = f"{len(full)} of {len(devices)} GPUs are full. Choose among the others with CUDA_VISIBLE_DEVICES."
        yield Finding("gpu-memory-exhausted", INFO, title, _holders(full))
    elif all(_available(each) < LOW_SHARE * (each.total_bytes or 0) for each in devices):
        yield Finding("gpu-memory-exhausted", WARNING, f"Only {most} of GPU memory is free.", _holders(devices))


def _available(device: NvmlDevice) -> int:
    """What this job itself holds is not lost to it."""
    own = [each.used_bytes for each in device.processes if each.own_job]
    return (device.total_bytes or 0) if None in own else (device.free_bytes or 0) + sum(filter(None, own))


def _holders(devices: Sequence[NvmlDevice]) -> list[str]:
    lines = []
    for device in devices:
        lines.append(f"GPU {device.index}: {size(device.free_bytes or 0)} of {size(device.total_bytes or 0)} free.")
        for each in sorted(device.processes, key=lambda each: -(each.used_bytes or 0))[:5]:
            who = f" ({each.name}, user {each.user})" if each.name else ""
            lines.append(f"Process {each.pid}{who} holds {size(each.used_bytes) if each.used_bytes else 'some'}.")
        if not device.processes and (device.free_bytes or 0) < MINIMUM_FREE_BYTES:
            lines.append("The holder is not visible from here; it may be in another container.")
    return lines
