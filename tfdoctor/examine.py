"""From a choice of Python and of checks to a diagnosis of this host."""

from collections.abc import Mapping

from tfdoctor.diagnosis import Diagnosis, Selection, judge
from tfdoctor.probes.collect import Progress, collect
from tfdoctor.probes.interpreter import choose_target
from tfdoctor.probes.runner import Runner
from tfdoctor.registry import load_registry

DEFAULT_TIMEOUT = 20.0


def examine(
    python: str | None = None,
    selection: Selection | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    cpu_fallback: bool = False,
    environment: Mapping[str, str] | None = None,
    stand_ins: Mapping[str, str] | None = None,
    progress: Progress = lambda _: None,
) -> Diagnosis:
    """With `cpu_fallback`, the stages run on the CPU when TensorFlow lists no GPU."""
    selection = selection or Selection()
    registry = load_registry()
    selection.validate(registry)
    with Runner(timeout, environment, stand_ins) as runner:
        target = choose_target(python, runner.environment)
        snapshot = collect(runner, target, selection.stages(registry), cpu_fallback, progress)
    return judge(snapshot, registry, selection)
