"""Why no GPU is within reach: the machine, the container or the kernel has none to offer."""

from tfdoctor.plugin import (
    ERROR,
    ByHand,
    Driver,
    Finding,
    Kernel,
    Machine,
    PciDevice,
    Remedy,
    Snapshot,
    knowledge,
    known,
    numbers,
    or_none,
    sonames,
)

from .advice import drivers
from .advice.libraries import all_copies
from .common import has_no_gpu, listed

PASS_GPUS = {
    "docker": "Start the container with GPUs: `docker run --gpus all ...`. The host needs NVIDIA's container toolkit.",
    "podman": "Start the container with GPUs: `podman run --device nvidia.com/gpu=all ...`.",
    "kubernetes": "Ask for a GPU in the pod spec: `resources: {limits: {nvidia.com/gpu: 1}}`.",
    "apptainer": "Start the container with `--nv`, as in `apptainer exec --nv IMAGE ...`.",
}
SLURM_GPU_VARIABLES = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")


def why_no_gpu_is_reachable(snapshot: Snapshot, facts: Driver) -> Finding | None:
    machine, kernel, cards = known(snapshot.machine), known(snapshot.kernel), or_none(snapshot.cards)
    nodes = [node.path for node in kernel.nodes]
    has_node = "/dev/dxg" in nodes or any(path.removeprefix("/dev/nvidia").isdecimal() for path in nodes)
    has_libraries = any(each.soname == sonames.DRIVER and "/compat" not in each.path for each in all_copies(snapshot))
    if slurm := _slurm(snapshot, machine, cards):
        return slurm
    if machine.container and not (has_node and (has_libraries or facts.libnvml.path)):
        return _container_without_gpus(machine, cards, has_node)
    if machine.wsl and not machine.container:
        return None if has_node and (has_libraries or facts.libcuda.path) else _wsl_without_gpu(machine, has_node)
    if has_no_gpu(snapshot):
        evidence = ["No display or 3D controller on the PCI bus is NVIDIA's."]
        text = (
            "Use a machine or an instance type with an NVIDIA GPU. If a card is fitted, check its slot, power and BIOS."
        )
        remedy = Remedy("Nothing installed here can change that", (ByHand(text),))
        return Finding(
            "no-gpu", ERROR, "This machine has no NVIDIA GPU, so TensorFlow runs on the CPU.", evidence, remedy
        )
    if machine.container or machine.tegra:
        return None
    if cards or not kernel.module_version:
        return _without_module(snapshot, machine, kernel, known(snapshot.cards), has_libraries)
    return None


def _slurm(snapshot: Snapshot, machine: Machine, cards: tuple[PciDevice, ...] | None) -> Finding | None:
    job = snapshot.variables.get("SLURM_JOB_ID")
    if job and not any(snapshot.variables.get(name) for name in (*SLURM_GPU_VARIABLES, "CUDA_VISIBLE_DEVICES")):
        driver = known(snapshot.driver)
        if cards and not (driver.init and driver.init.code == 100 and known(snapshot.kernel).module_version):
            return None  # the node's driver is broken, which an allocation would not cure
        title = f"Slurm job {job} was given no GPU."
    elif cards == () and (job or machine.has_slurm):
        title = "This node of a Slurm cluster has no GPU. It looks like a login node."
    else:
        return None
    step = ByHand(
        "Ask Slurm for one, adding -p if GPUs have their own partition:", (("srun", "--gres=gpu:1", "tfdoctor"),)
    )
    return Finding("slurm-no-gpu-allocated", ERROR, title, (), Remedy("Run inside a job that has a GPU", (step,)))


def _container_without_gpus(machine: Machine, cards: tuple[PciDevice, ...] | None, has_node: bool) -> Finding:
    evidence = [
        "It has the GPU's device nodes, and none of the driver's libraries." if has_node else "It has no /dev/nvidia0.",
        f"The host has an NVIDIA GPU, at PCI {cards[0].address}." if cards else "",
        "The host shows no NVIDIA GPU on its PCI bus either." if cards == () and not machine.wsl else "",
    ]
    text = PASS_GPUS.get(
        machine.container or "", "Start the container with the GPU's devices and the driver's libraries."
    )
    remedy = Remedy("Pass the GPU in; never install a driver in the image", (ByHand(text),))
    return Finding(
        "container-no-gpu-flag",
        ERROR,
        f"This {machine.container} container was started without a GPU.",
        evidence,
        remedy,
    )


def _wsl_without_gpu(machine: Machine, has_node: bool) -> Finding:
    if machine.wsl == 1:
        title, text = "WSL 1 has no access to GPUs.", "On Windows, run `wsl --set-version DISTRIBUTION 2`."
    else:
        missing = "/usr/lib/wsl/lib has no libcuda" if has_node else "there is no /dev/dxg"
        title = f"Windows passes no NVIDIA GPU to WSL: {missing}."
        text = "On Windows, install NVIDIA's current driver, then run `wsl --update` and `wsl --shutdown`."
    remedy = Remedy("Act on the Windows side; never install a Linux driver in WSL", (ByHand(text),))
    return Finding("wsl-no-gpu-passthrough", ERROR, title, (), remedy)


def _without_module(
    snapshot: Snapshot, machine: Machine, kernel: Kernel, cards: tuple[PciDevice, ...], has_libraries: bool
) -> Finding | None:
    if any(card.driver == "nvidia" for card in cards) and kernel.module_version:
        return wrong_module_for_card(snapshot, kernel, cards)
    seen = [f"PCI {card.address}: {_card_name(card)}, bound to {card.driver or 'no driver'}." for card in cards[:4]]
    owners = {card.driver for card in cards}
    if cards and not owners & {None, "nvidia", "nouveau"}:
        owner = listed(sorted(filter(None, owners)))
        text = (
            f"If no virtual machine needs the card, remove its id from {owner}'s options (/etc/modprobe.d, the "
            "kernel's command line), and reboot."
        )
        remedy = drivers.on_the_host(snapshot, f"Release the card from {owner}", [ByHand(text)], text)
        return Finding("gpu-bound-elsewhere", ERROR, f"{owner} holds the GPU, so NVIDIA's driver cannot.", seen, remedy)
    if not kernel.module_version and not has_libraries and not kernel.built_for:
        evidence = [*seen, "There is no nvidia kernel module and no libcuda.so.1. Neither pip nor conda installs them."]
        return Finding(
            "driver-not-installed", ERROR, "The GPU has no NVIDIA driver.", evidence, drivers.install_driver(snapshot)
        )
    if "nouveau" in owners:
        title = "nouveau holds the GPU, so NVIDIA's kernel module cannot."
        return Finding("nouveau-loaded", ERROR, title, seen, drivers.block_nouveau(snapshot))
    if wrong := wrong_module_for_card(snapshot, kernel, cards):
        return wrong
    return None if kernel.module_version else _module_missing(snapshot, machine, kernel, seen)


def _card_name(card: PciDevice) -> str:
    architecture = knowledge.architecture_of_pci_id(card.device_id)
    return f"NVIDIA device {card.device_id:04x}" + (f" ({architecture.name})" if architecture else "")


def wrong_module_for_card(snapshot: Snapshot, kernel: Kernel, cards: tuple[PciDevice, ...]) -> Finding | None:
    installed = sonames.suffix(known(snapshot.driver).libcuda.real_path or "")
    version = kernel.module_version or (installed if numbers(installed) > (100,) else None)
    found = [knowledge.architecture_of_pci_id(card.device_id) for card in cards]
    if not found or not version or not all(found):
        return None
    generations = list(filter(None, found))
    name = generations[0].name
    if all(each.last_driver and numbers(version) >= (each.last_driver + 1,) for each in generations):
        title = f"Driver {version} no longer supports {name} GPUs; branch {generations[0].last_driver} is their last."
        return Finding("driver-dropped-gpu", ERROR, title, [_card_name(cards[0])], drivers.install_driver(snapshot))
    loaded = {True: "open", False: "proprietary", None: None}[kernel.open_module]
    if loaded and all(each.modules not in ("either", loaded) for each in generations):
        title = f"The {loaded} kernel module is loaded, and {name} GPUs need the {generations[0].modules} one."
        return Finding("kernel-module-flavour", ERROR, title, [_card_name(cards[0])], drivers.install_driver(snapshot))
    return None


def _module_missing(snapshot: Snapshot, machine: Machine, kernel: Kernel, seen: list[str]) -> Finding:
    running = machine.kernel_release
    if running in kernel.built_for:
        title = "NVIDIA's kernel module is installed, and is not loaded."
        evidence = ["If it will not load, modprobe's error names the reason, such as a key that Secure Boot rejects."]
        remedy = drivers.as_root(snapshot, "Load the module", ("modprobe", "nvidia"))
    elif kernel.built_for:
        title = f"NVIDIA's kernel module was never built for the running kernel, {running}."
        evidence = [f"It exists for {listed(kernel.built_for)}. This follows a kernel update; a reboot will not help."]
        remedy = drivers.rebuild_module(snapshot)
    else:
        title = "The driver's libraries are installed, and its kernel module is not."
        evidence = ["No kernel under /lib/modules has an nvidia.ko."]
        remedy = drivers.install_driver(snapshot)
    return Finding("kernel-module-missing", ERROR, title, [*seen, *evidence], remedy)
