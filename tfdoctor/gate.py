"""The pre-flight: whether a job may start on this host."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from tfdoctor.diagnosis import Diagnosis, Status
from tfdoctor.errors import InputError
from tfdoctor.examine import examine
from tfdoctor.facts import or_none
from tfdoctor.prediction import ranks_hold_gpus
from tfdoctor.probes.interpreter import Target
from tfdoctor.selection import Selection
from tfdoctor.settings import Settings
from tfdoctor.snapshot.execution import Requirements

# Every process on the node can open this folder, so a lock on it needs no file of ours.
LOCKED_FOLDER = "/dev"
DEADLINES_TO_WAIT = 30


def requirements_of(settings: Settings, earlier: Requirements | None = None) -> Requirements:
    return replace(earlier or Requirements(), **_asked(settings))


def _asked(settings: Settings) -> dict[str, Any]:
    return {each.name: value for each in fields(Requirements) if (value := getattr(settings, each.name))}


def check_requirements(settings: Settings) -> None:
    if settings.min_tflops and not settings.deep:
        raise InputError("--min-tflops needs --deep, which runs the benchmark")
    if "requirements" in settings.skip and _asked(settings):
        raise InputError("the check `requirements` cannot be skipped while a requirement is given")


def inspect(target: Target, settings: Settings) -> Diagnosis:
    check_requirements(settings)
    if settings.report:
        from tfdoctor.report.formats import check_extension

        check_extension(settings.report)

    def look(quick: bool) -> Diagnosis:
        selection = Selection(quick, skip=settings.skip, ignore=settings.ignore)
        return examine(target, selection, timeout=settings.timeout, requirements=requirements_of(settings))

    first = look(quick=True)
    if not settings.deep or first.verdict.status is Status.BROKEN:
        return first
    with _one_rank_at_a_time(DEADLINES_TO_WAIT * settings.timeout):
        latest = look(quick=True)
        return latest if ranks_hold_gpus(latest.snapshot) else look(quick=False)


@contextlib.contextmanager
def _one_rank_at_a_time(patience: float) -> Iterator[None]:
    """Side by side, ranks would time each other, and each take memory for a context on every GPU."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):  # without the lock, the ranks only disturb each other's figures
                descriptor = os.open(LOCKED_FOLDER, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                deadline = time.monotonic() + patience
                while time.monotonic() < deadline:
                    with contextlib.suppress(BlockingIOError):
                        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a fork may hold the descriptor too
                        break
                    time.sleep(0.1)
        yield


def may_start(diagnosis: Diagnosis, settings: Settings) -> bool:
    status = diagnosis.verdict.status
    return status is Status.READY or (status is Status.UNKNOWN and settings.allow_unknown)


def save_refusal(diagnosis: Diagnosis, settings: Settings) -> str:
    """Saves the report if one was asked for, and says so. Failing at that must not hide the refusal."""
    if not settings.report:
        return ""
    from tfdoctor.registry import load_registry
    from tfdoctor.report.formats import save
    from tfdoctor.report.redact import redact

    machine = or_none(diagnosis.snapshot.machine)
    path = settings.report.replace("{host}", machine.hostname if machine else "unknown")
    try:
        save(redact(diagnosis, load_registry()), path)
    except (InputError, ValueError) as error:
        return f"No report was saved: {error}"
    return f"The report is in {path}"
