"""Check: the build against the GPU's generation and the driver's age."""

from collections.abc import Iterator
from dataclasses import replace

from tfdoctor.plugin import (
    ERROR,
    WARNING,
    Build,
    ByHand,
    CudaDevice,
    Finding,
    Output,
    Remedy,
    Skip,
    Snapshot,
    Stage,
    Summary,
    check,
    knowledge,
    known,
    listable_gpus,
    numbers,
    visible_gpus,
    why_ignored,
)

from .advice.drivers import install_driver
from .advice.releases import install_tensorflow
from .common import architectures, cuda_build, driver_cuda, driver_version, is_windows, listed, short


@check("compatibility", ids=knowledge.finding_ids("fit"))
def compatibility(snapshot: Snapshot) -> Output:
    """The build's compute capabilities against each GPU, and its CUDA against the driver."""
    build = cuda_build(snapshot)
    known(snapshot.driver)
    gpus = visible_gpus(snapshot)
    if not gpus:
        raise Skip("the driver shows no GPU")
    code = (
        f"code for {build.capabilities[0]} to {build.capabilities[-1]}"
        if build.capabilities
        else "capabilities not recorded"
    )
    yield Summary(f"{code} · the driver runs CUDA up to {driver_cuda(snapshot) or '?'}")
    for gpu in {(gpu.name, gpu.capability): gpu for gpu in gpus}.values():
        yield from _gpu_fit(snapshot, build, gpu)
    yield from _driver_fit(snapshot, build)


def _has_machine_code(build: Build, gpu: CudaDevice) -> bool:
    capability = numbers(gpu.capability)
    return any(numbers(each)[:1] == capability[:1] and numbers(each) <= capability for each in build.capabilities)


def _gpu_fit(snapshot: Snapshot, build: Build, gpu: CudaDevice) -> Iterator[Finding]:
    card = f"{gpu.name} (compute capability {gpu.capability})"
    has = f"This build has code for {listed(build.capabilities, 12)}." if build.capabilities else ""
    ignored = why_ignored(snapshot, build, gpu)
    others = [each for each in listable_gpus(snapshot, build) if each.name != gpu.name]
    if ignored == "multiprocessors":
        step = ByHand(
            "Set this before starting TensorFlow:",
            (("export", f"TF_MIN_GPU_MULTIPROCESSOR_COUNT={gpu.multiprocessors}"),),
        )
        title = f"TensorFlow ignores the {gpu.name}, which has only {gpu.multiprocessors} multiprocessors."
        yield Finding(
            "gpu-ignored",
            WARNING if others else ERROR,
            title,
            (),
            Remedy("Lower the threshold", (step,)),
            Stage.LISTING,
        )
    elif ignored:
        title = f"TensorFlow {build.version} ignores the {card} as too old."
        remedy = None if others else install_tensorflow(snapshot)
        yield Finding("gpu-too-old", WARNING if others else ERROR, title, [has], remedy, Stage.LISTING)
    elif build.capabilities and not _has_machine_code(build, gpu):
        if not any(numbers(each) <= numbers(gpu.capability) for each in build.ptx) and numbers(gpu.capability) < max(
            map(numbers, build.capabilities)
        ):
            title = f"TensorFlow {build.version} has no code for the {card}. It lists the GPU, and then kernels fail."
            remedy = install_tensorflow(snapshot)
            if any(_has_machine_code(build, each) for each in others):
                text = "Set CUDA_VISIBLE_DEVICES to the newer GPUs, so that TensorFlow leaves this one alone."
                remedy = Remedy("Hide the old GPU", (ByHand(text),))
            yield Finding("gpu-too-old", ERROR, title, [has], remedy, Stage.ELEMENTWISE)
        else:
            yield _too_new(snapshot, build, gpu, card, has)


def _too_new(snapshot: Snapshot, build: Build, gpu: CudaDevice, card: str, has: str) -> Finding:
    capability, cuda = numbers(gpu.capability), numbers(build.cuda_version)
    title = f"TensorFlow {build.version} predates the {card}."
    if capability >= (8,) and cuda < (11,):
        evidence = [
            has,
            f"CUDA {short(build.cuda_version)} on this generation stalls, fails, or gives wrong results with no error.",
        ]
        return Finding(
            "gpu-too-new-for-tf",
            ERROR,
            title,
            evidence,
            install_tensorflow(snapshot, keep=build.version),
            Stage.ELEMENTWISE,
        )
    if (capability >= (12,) and cuda < (12, 8)) or not build.ptx:
        evidence = [
            has,
            "The GPU is listed, and kernels then fail with CUDA_ERROR_INVALID_PTX. That is reported for "
            "every official wheel "
            "up to 2.20 and for later nightlies; a run without --quick tests this one."
            if build.ptx
            else "It has no PTX either, from which the driver could compile some.",
        ]
        text = (
            "Use NVIDIA's NGC TensorFlow container (25.02), a conda-forge CUDA build, or a source build with "
            "CUDA 12.8 or later."
        ) + " On Windows, each of those runs inside WSL2." * is_windows(snapshot)
        remedy = Remedy(
            "Use a build with code for this GPU", (ByHand(text),), ("Do not install wheels posted in bug threads.",)
        )
        return Finding("gpu-too-new-for-tf", ERROR, title, evidence, remedy, Stage.ELEMENTWISE)
    evidence = [has, "The driver has to compile each kernel from PTX, which can make the first run very slow."]
    return Finding("gpu-too-new-for-tf", WARNING, title, evidence)


def _driver_fit(snapshot: Snapshot, build: Build) -> Iterator[Finding]:
    ceiling, needed = numbers(driver_cuda(snapshot)), numbers(build.cuda_version)[:2]
    if not ceiling or ceiling >= needed:
        return
    driver = f"Driver {driver_version(snapshot)}" if driver_version(snapshot) else "The driver"
    title = (
        f"{driver} runs CUDA up to {driver_cuda(snapshot)}, and this TensorFlow is built for "
        f"{short(build.cuda_version)}."
    )
    remedy = install_driver(snapshot)
    if needed >= (11,) and ceiling[0] == needed[0]:  # minor versions are compatible, except for PTX
        if any(build.capabilities and not _has_machine_code(build, gpu) for gpu in listable_gpus(snapshot, build)):
            evidence = ["This GPU needs kernels compiled from PTX, and a driver cannot compile PTX newer than itself."]
            yield Finding("driver-too-old", WARNING, title, evidence, remedy)
        return
    floor = knowledge.minimum_driver(build.cuda_version or "")
    evidence = [f"It needs driver {floor} or newer. The GPU may be listed; the first op on it fails." if floor else ""]
    if any(each.last_driver and (each.last_driver + 1,) <= numbers(floor) for each in architectures(snapshot)):
        evidence.append("No driver that new supports this GPU.")
        remedy = install_tensorflow(snapshot)
    else:
        remedy = replace(remedy, cautions=(*remedy.cautions, "A newer CUDA toolkit would not help."))
    yield Finding("driver-too-old", ERROR, title, evidence, remedy, Stage.PLACEMENT)
