"""Runs the probes, side by side where they allow it, and puts a snapshot together."""

import os
import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from importlib import import_module

from tfdoctor.facts import Undetermined, Unknown, known, or_none
from tfdoctor.prediction import driver_is_wedged, listable_gpus, nvml_view
from tfdoctor.probes import windows
from tfdoctor.probes.cudnn import probe_cudnn
from tfdoctor.probes.driver import probe_driver, probe_nvidia_smi, probe_nvml
from tfdoctor.probes.environments import probe_other_tensorflows
from tfdoctor.probes.files import NOT_A_FILE, WINDOWS
from tfdoctor.probes.health import probe_health
from tfdoctor.probes.interpreter import Target, probe_interpreter
from tfdoctor.probes.libraries import confirmed, load_in_child, load_order
from tfdoctor.probes.machine import probe_cards, probe_kernel, probe_machine
from tfdoctor.probes.plugins import start_plugin_probes
from tfdoctor.probes.profiles import probe_path_entries, probe_profiles
from tfdoctor.probes.reach import silent_folders, without
from tfdoctor.probes.runner import ChildRun, Runner, Task
from tfdoctor.probes.search import probe_inventory, toolkit_roots
from tfdoctor.probes.survey import Survey
from tfdoctor.probes.toolkits import probe_toolkits
from tfdoctor.registry import Probe
from tfdoctor.snapshot import Snapshot
from tfdoctor.snapshot.cuda import Cudnn, Inventory, Libraries
from tfdoctor.snapshot.execution import Execution, Stage
from tfdoctor.snapshot.host import Health, Kernel
from tfdoctor.snapshot.python import Build, Interpreter
from tfdoctor.versions import numbers

SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
Progress = Callable[[str], None]


def collect(
    runner: Runner,
    target: Target,
    stages: Collection[Stage] = (),
    cpu_fallback: bool = False,
    progress: Progress = lambda _: None,
    probes: Collection[Probe] = (),
    asked: Task[ChildRun | OSError] | None = None,
) -> Snapshot:
    """Without `stages`, TensorFlow is never imported."""
    progress("Asking the interpreter")
    interpreter, variables = probe_interpreter(runner, target, asked)
    silent = silent_folders(entry for name in SEARCH_PATHS for entry in variables.get(name, "").split(os.pathsep))
    # Later children start the interpreter itself, not a wrapper around it.
    runner.environment.update(
        {name: without(text, silent) if name in SEARCH_PATHS else text for name, text in variables.items()}
    )
    in_order = tuple(stage for stage in Stage if stage in stages)
    snapshot = Snapshot(
        runner.timeout,
        variables,
        interpreter=interpreter,
        origins=target.origins,
        stages=in_order,
        silent_folders=tuple(silent),
    )
    if not sys.platform.startswith(("linux", "win32", "darwin")):
        return _all_unknown(snapshot, Unknown(f"tfdoctor knows nothing of {sys.platform}"))
    machine = runner.start(
        "the machine", lambda: (windows.probe_machine if WINDOWS else probe_machine)(runner.environment)
    )
    snapshot = replace(snapshot, machine=machine.result())
    if isinstance(interpreter, Unknown):
        return _all_unknown(snapshot, interpreter)

    progress("Asking the driver and loading CUDA's libraries")
    plugins = start_plugin_probes(runner, probes, interpreter.executable)
    snapshot = _examine(runner, snapshot, interpreter, target.pid)
    snapshot = replace(snapshot, plugins={name: task.result() for name, task in plugins.items()})
    if stages:
        snapshot = replace(snapshot, execution=_execute(runner, snapshot, stages, cpu_fallback, progress))
    return replace(snapshot, abandoned=tuple(runner.abandoned))


def _all_unknown(snapshot: Snapshot, reason: Unknown) -> Snapshot:
    missing = {name: reason for name, value in vars(snapshot).items() if isinstance(value, Unknown)}
    return replace(snapshot, **missing)  # type: ignore[arg-type]


def _examine(runner: Runner, snapshot: Snapshot, interpreter: Interpreter, job: int | None) -> Snapshot:
    variables, python = {name: runner.environment[name] for name in snapshot.variables}, interpreter.executable
    home = runner.environment.get("USERPROFILE" if WINDOWS else "HOME", "")
    smi = runner.start("nvidia-smi", lambda: probe_nvidia_smi(runner, variables))
    survey = runner.start("the installed files", lambda: Survey(interpreter, variables)).result()
    if isinstance(survey, Unknown):
        return _all_unknown(replace(snapshot, nvidia_smi=smi.result()), survey)

    # Everything that calls the driver starts now, so that a wedged one costs one deadline.
    cudnn_path = survey.cudnn.path if survey.cudnn else None
    loading = runner.start(
        "the libraries", lambda: load_in_child(runner, python, load_order(survey.libraries), cudnn_path)
    )
    nvml = runner.start("NVML", lambda: probe_nvml(runner, survey.libnvml, job))
    driver = runner.start(
        "the driver",
        lambda: replace(
            probe_driver(runner, python, survey.libcuda, survey.libnvml, variables),
            plain_name_resolves=survey.plain_name_resolves,
        ),
        2,
    )
    profiles = runner.start(
        "the start-up files",
        windows.probe_profiles if WINDOWS else lambda: probe_profiles(runner, home, interpreter.prefix),
    )
    entries = runner.start("the search paths", lambda: probe_path_entries(variables))
    cards = runner.start("the PCI bus", windows.probe_cards if WINDOWS else probe_cards)

    health = runner.start("the kernel log", probe_health) if sys.platform == "linux" else None
    others = runner.start(
        "other Pythons", lambda: () if survey.build else probe_other_tensorflows(interpreter, variables, home)
    )

    def search(wanted: Collection[str]) -> Inventory | Unknown:
        return runner.start(
            "the disk", lambda: probe_inventory(survey.loader, interpreter, variables, home, wanted)
        ).result()

    inventory = search(survey.missing())
    found = or_none(inventory) or Inventory(complete=False)
    toolkits = runner.start("the toolkits", lambda: probe_toolkits(runner, interpreter, survey.build, variables, found))
    import_module("packaging.specifiers")  # the checks need it, and the slowest child is still at work
    loads = loading.result()

    def examine_cudnn() -> Cudnn:
        roots = [*toolkit_roots(variables), interpreter.prefix]
        return probe_cudnn(runner, python, survey.cudnn, survey.parts, known(loads), found, survey.packages, roots)

    cudnn = runner.start("cuDNN", examine_cudnn).result()
    if not found.wide and _wants_newer_cudnn(survey.build, cudnn):
        inventory = search(["a newer cuDNN"])
        found = or_none(inventory) or found
        cudnn = runner.start("cuDNN", examine_cudnn).result()

    libraries: Libraries | Unknown
    if isinstance(loads, Unknown):
        libraries = loads
    else:
        needed, dependencies = survey.libraries.needed, survey.libraries.dependencies
        libraries = Libraries(confirmed(needed, loads.errors), confirmed(dependencies, loads.errors))
    return replace(
        snapshot,
        packages=survey.packages,
        build=survey.build,
        runtime_faults=survey.runtime_faults,
        libraries=libraries,
        inventory=inventory,
        cudnn=cudnn,
        toolkits=toolkits.result(),
        path_entries=entries.result(),
        profiles=profiles.result(),
        cards=cards.result(),
        health=health.result() if health else Health(),
        other_tensorflows=or_none(others.result()) or (),
        driver=driver.result(),
        nvml=nvml.result(),
        nvidia_smi=smi.result(),
        # After cuInit, which may load modules and create device nodes.
        kernel=Kernel(None) if WINDOWS else runner.start("the kernel module", probe_kernel).result(),
    )


def _wants_newer_cudnn(build: Build | None, cudnn: Cudnn | Unknown) -> bool:
    if not build or isinstance(cudnn, Unknown) or not cudnn.winner:
        return False
    return all(numbers(each.version)[:2] < numbers(build.cudnn_version)[:2] for each in (cudnn.winner, *cudnn.others))


def _execute(
    runner: Runner, snapshot: Snapshot, stages: Collection[Stage], cpu_fallback: bool, progress: Progress
) -> Execution | Unknown:
    from tfdoctor.probes.execution import probe_execution

    try:
        build = known(snapshot.build)
        if build is None:
            return Unknown("there is no TensorFlow to import")
        if known(snapshot.interpreter).shadowing:
            return Unknown("importing TensorFlow would run the user's own file")
        if driver_is_wedged(snapshot):
            return Unknown("the driver does not answer")
        if any(each.damage == NOT_A_FILE for each in (or_none(snapshot.libraries) or Libraries()).needed):
            return Unknown("TensorFlow would wait for ever on a library that is not a file")
        views = (nvml_view(snapshot, gpu) for gpu in listable_gpus(snapshot, build))
        free_bytes = [view.free_bytes if view else None for view in views]
        return probe_execution(
            runner, known(snapshot.interpreter).executable, stages, free_bytes, cpu_fallback, progress
        )
    except (Undetermined, OSError) as error:
        return Unknown(str(error))
