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
    available_bytes,
    check,
    known,
    may_be_held_by_a_rank,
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
    yield Summary(f"{amount} free" + (" on each GPU" if len(devices) > 1 else ""), holders(devices))

    full = [each for each in devices if available_bytes(each) < MINIMUM_FREE_BYTES]
    if len(full) == len(devices) and all(may_be_held_by_a_rank(snapshot, each) for each in full):
        title = (
            f"Only {most} of GPU memory is free. The holder cannot be seen from here, and may be a rank of this job."
        )
        yield Finding("gpu-memory-exhausted", WARNING, title, holders(full))
    elif len(full) == len(devices):
        title = f"The GPU's memory is taken: {most} is free, too little for TensorFlow to start."
        text = (
            "Wait for those processes, or end them if they are yours. An idle notebook kernel keeps all that it took."
        )
        yield Finding(
            "gpu-memory-exhausted",
            ERROR,
            title,
            holders(full),
            Remedy("Free the memory", (ByHand(text),)),
            Stage.PLACEMENT,
        )
    elif full:
        title = f"{len(full)} of {len(devices)} GPUs are full. Choose among the others with CUDA_VISIBLE_DEVICES."
        yield Finding("gpu-memory-exhausted", INFO, title, holders(full))
    elif all(available_bytes(each) < LOW_SHARE * (each.total_bytes or 0) for each in devices):
        yield Finding("gpu-memory-exhausted", WARNING, f"Only {most} of GPU memory is free.", holders(devices))


def holders(devices: Sequence[NvmlDevice]) -> list[str]:
    lines = []
    for device in devices:
        lines.append(f"GPU {device.index}: {size(device.free_bytes or 0)} of {size(device.total_bytes or 0)} free.")
        for each in sorted(device.processes, key=lambda each: -(each.used_bytes or 0))[:5]:
            who = f" ({each.name}, user {each.user})" if each.name else ""
            lines.append(f"Process {each.pid}{who} holds {size(each.used_bytes) if each.used_bytes else 'some'}.")
        if not device.processes and (device.free_bytes or 0) < MINIMUM_FREE_BYTES:
            lines.append("The holder is not visible from here; it may be in another container.")
    return lines
