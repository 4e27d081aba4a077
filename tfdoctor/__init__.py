"""Why TensorFlow does not see or use an NVIDIA GPU. Checks are written against `tfdoctor.plugin`.

These functions print nothing, and load TensorFlow and CUDA only in child processes.
"""

from tfdoctor.errors import InputError, PreflightError

__version__ = "0.1.0"
__all__ = ["InputError", "PreflightError", "diagnose", "preflight"]

TYPE_CHECKING = False  # without importing typing, which would be most of the cost of importing this package
if TYPE_CHECKING:
    from collections.abc import Collection
    from os import PathLike

    from tfdoctor.diagnosis import Diagnosis


def diagnose(
    python: "str | PathLike[str] | None" = None,
    *,
    quick: bool = True,
    skip: "Collection[str]" = (),
    ignore: "Collection[str]" = (),
    timeout: float | None = None,
) -> "Diagnosis":
    """Examine the calling Python, or another. A notebook shows the result as HTML. `quick=False` also runs ops."""
    from tfdoctor import api

    return api.diagnose(python, quick, skip=skip, ignore=ignore, timeout=timeout)


def preflight(
    gpus: int | None = None,
    *,
    min_free_memory: int | str | None = None,
    min_capability: float | str | None = None,
    deep: bool | None = None,
    min_tflops: float | None = None,
    allow_unknown: bool | None = None,
    skip: "Collection[str]" = (),
    ignore: "Collection[str]" = (),
    timeout: float | None = None,
    report: "str | PathLike[str] | None" = None,
    python: "str | PathLike[str] | None" = None,
) -> "Diagnosis":
    """Raise PreflightError unless TensorFlow will get such GPUs: one, by default. None takes the project's setting."""
    given = dict(locals())
    from tfdoctor import api

    return api.preflight(**given)
