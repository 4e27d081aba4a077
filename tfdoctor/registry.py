"""Checks, and how they are found. The built-in ones come through the same entry point as anyone's."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from importlib import import_module
from operator import attrgetter
from typing import Any, Protocol, TypeVar

from tfdoctor.explanation import Explanation
from tfdoctor.facts import known
from tfdoctor.finding import Finding, Summary
from tfdoctor.probes.entry_points import entry_points
from tfdoctor.record import record
from tfdoctor.snapshot import Snapshot
from tfdoctor.snapshot.execution import Stage
from tfdoctor.snapshot.host import ProgramRun

ENTRY_POINT_GROUP = "tfdoctor.checks"
BUILT_IN = "tfdoctor_checks:CHECKS"

T = TypeVar("T")
Output = Iterator[Finding | Summary]
Judge = Callable[[Snapshot], Iterable[Finding | Summary] | None]


class Skip(Exception):
    """Raised by a check that another fault makes pointless. The message is the reason.

    With an empty one, the check does not apply to this host, and has no line in the report.
    """


@record
class Check:
    name: str
    title: str
    description: str
    judge: Judge
    ids: tuple[str, ...] = ()
    stages: tuple[Stage, ...] = ()  # what it needs real TensorFlow to run; such a check is left out of --quick


class Host(Protocol):
    """What a plugin's probe reaches the host through."""

    @property
    def python(self) -> str: ...

    def read_text(self, path: str) -> str | None: ...

    def run(self, *argv: str) -> ProgramRun: ...


@record
class Probe:
    name: str
    collect: Callable[[Host], object]

    def read(self, snapshot: Snapshot) -> Any:
        """What it returned on the examined host. This ends the calling check where there is no such fact."""
        if self.name not in snapshot.plugins:
            raise Skip(f"the probe {self.name} was not installed where this snapshot was taken")
        return known(snapshot.plugins[self.name])


@record
class Registry:
    checks: tuple[Check, ...]
    failures: Mapping[str, str] = field(default_factory=dict)  # plugins that did not load, with the error
    probes: tuple[Probe, ...] = ()
    explanations: tuple[Explanation, ...] = ()

    @property
    def names(self) -> list[str]:
        return [*(each.name for each in self.checks), *self.failures]


def check(
    name: str, *, title: str | None = None, ids: Iterable[str] = (), stages: Iterable[Stage] = ()
) -> Callable[[Judge], Check]:
    """Make a check of a pure function from a snapshot to findings. Its docstring describes it."""

    def decorate(judge: Judge) -> Check:
        description = (judge.__doc__ or "").strip().partition("\n")[0]
        return Check(name, title or name.capitalize(), description, judge, tuple(ids), tuple(stages))

    return decorate


def probe(name: str) -> Callable[[Callable[[Host], object]], Probe]:
    """Make a probe of a function from a `Host` to JSON values, which go into the snapshot."""
    return lambda collect: Probe(name, collect)


def load_registry() -> Registry:
    parts: dict[tuple[type, str], Any] = {}
    failures = {}
    points = sorted((value != BUILT_IN, name, value) for (_, name), value in entry_points(ENTRY_POINT_GROUP).items())
    for _, name, value in points:
        module, _colon, attribute = value.partition(":")
        try:
            parts = _with_parts(
                parts, attrgetter(attribute)(import_module(module)) if attribute else import_module(module)
            )
        except (Exception, SystemExit) as error:
            failures[name] = f"the plugin {value} did not load: {type(error).__name__}: {error}"
    if not any(value == BUILT_IN for _, _, value in points):
        failures["builtin"] = "tfdoctor's own checks are not registered; install it with pip"

    def every(kind: type[T]) -> tuple[T, ...]:
        return tuple(each for each in parts.values() if isinstance(each, kind))

    checks = sorted(every(Check), key=lambda each: Stage.MATMUL in each.stages)  # the benchmark after any plugin
    return Registry(tuple(checks), failures, every(Probe), every(Explanation))


def _with_parts(parts: Mapping[tuple[type, str], Any], loaded: Any) -> dict[tuple[type, str], Any]:
    """A plugin is taken whole or not at all."""
    merged = dict(parts)
    for each in loaded if isinstance(loaded, list | tuple) else [loaded]:
        if not isinstance(each, Check | Probe | Explanation):
            raise TypeError("it is neither a check, a probe or an explanation, nor a list of those")
        name = each.id if isinstance(each, Explanation) else each.name
        if merged.setdefault((type(each), name), each) is not each:
            raise ValueError(f"there already is a {type(each).__name__.lower()} called {name!r}")
    return merged
