"""Checks, and how they are found. The built-in ones come through the same entry point as anyone's."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from tfdoctor.finding import Finding, Summary
from tfdoctor.snapshot import Snapshot
from tfdoctor.snapshot.execution import Stage

ENTRY_POINT_GROUP = "tfdoctor.checks"
BUILT_IN_MODULE = "tfdoctor_checks"

Output = Iterator[Finding | Summary]
Judge = Callable[[Snapshot], Iterable[Finding | Summary] | None]


class Skip(Exception):
    """Raised by a check that another fault makes pointless. The message is the reason.

    With an empty one, the check does not apply to this host, and has no line in the report.
    """


@dataclass(frozen=True)
class Check:
    name: str
    title: str
    description: str
    judge: Judge
    ids: tuple[str, ...] = ()
    stages: tuple[Stage, ...] = ()  # what it needs real TensorFlow to run; such a check is left out of --quick


@dataclass(frozen=True)
class Registry:
    checks: tuple[Check, ...]
    failures: Mapping[str, str] = field(default_factory=dict)  # plugins that did not load, with the error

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


def load_registry() -> Registry:
    from importlib.metadata import entry_points

    checks: dict[str, Check] = {}
    failures = {}
    points = entry_points(group=ENTRY_POINT_GROUP)
    for point in sorted(points, key=lambda point: (point.module != BUILT_IN_MODULE, point.name)):
        try:
            loaded = point.load()
            for each in loaded if isinstance(loaded, list | tuple) else [loaded]:
                if not isinstance(each, Check):
                    raise TypeError("it is neither a check nor a list of checks")
                if checks.setdefault(each.name, each) is not each:
                    raise ValueError(f"there already is a check called {each.name!r}")
        except (Exception, SystemExit) as error:
            failures[point.name] = f"the plugin {point.value} did not load: {type(error).__name__}: {error}"
    if not any(point.module == BUILT_IN_MODULE for point in points):
        failures["builtin"] = "tfdoctor's own checks are not registered; install it with pip"
    # The benchmark comes last, after any plugin.
    return Registry(tuple(sorted(checks.values(), key=lambda each: Stage.MATMUL in each.stages)), failures)
