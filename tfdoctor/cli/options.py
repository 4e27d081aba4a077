"""Options that several commands share."""

import math
from typing import Annotated

import typer

from tfdoctor.errors import InputError
from tfdoctor.finding import Severity

MAX_TIMEOUT = 86400.0


def _positive(seconds: float) -> float:
    if math.isnan(seconds) or not 0 < seconds <= MAX_TIMEOUT:
        raise InputError(f"--timeout takes seconds, above 0 and up to {MAX_TIMEOUT:.0f}")
    return seconds


Python = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="The interpreter, or an environment's folder. By default, the active one."),
]
Pid = Annotated[
    int | None, typer.Option("--pid", metavar="PID", help="Examine a running process's Python and variables.")
]
Kernel = Annotated[str | None, typer.Option(metavar="NAME", help="Examine a Jupyter kernel.")]
Quick = Annotated[bool, typer.Option("--quick", help="Predict TensorFlow's answer without importing it.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show every fact and note.")]
Only = Annotated[list[str] | None, typer.Option(metavar="CHECK", help="Run just these checks.")]
Skip = Annotated[list[str] | None, typer.Option(metavar="CHECK", help="Leave out these checks.")]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="Drop these findings, and what follows from them.")
]
FailOn = Annotated[Severity, typer.Option(help="The lowest severity that gives exit code 1.")]
Timeout = Annotated[
    float,
    typer.Option(
        metavar="SECONDS", callback=_positive, help="Deadline for the driver. A TensorFlow stage gets five times this."
    ),
]


def names(values: list[str] | None) -> tuple[str, ...]:
    """An option may be repeated, or given a list with commas."""
    return tuple(name.strip() for value in values or () for name in value.split(",") if name.strip())


def subject_arguments(python: str | None, pid: int | None, kernel: str | None) -> list[str]:
    """The options that chose what was examined, to repeat in a suggested command."""
    given = {"--python": python, "--pid": pid, "--kernel": kernel}
    return [word for name, value in given.items() if value is not None for word in (name, str(value))]
