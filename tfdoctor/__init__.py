"""Why TensorFlow does not see or use an NVIDIA GPU. Checks are written against `tfdoctor.plugin`."""

__version__ = "0.1.0"
__all__ = ["diagnose"]

TYPE_CHECKING = False  # without importing typing, which would be most of the cost of importing this package
if TYPE_CHECKING:
    from collections.abc import Collection

    from tfdoctor.diagnosis import Diagnosis


def diagnose(
    python: str | None = None,
    *,
    quick: bool = True,
    skip: "Collection[str]" = (),
    ignore: "Collection[str]" = (),
    timeout: float = 20.0,
) -> "Diagnosis":
    """Examine the calling Python, or another. It prints nothing; a notebook shows the result as HTML.

    TensorFlow and CUDA are loaded only in child processes. With `quick=False`, those also run ops on the GPU.
    """
    import os

    from tfdoctor.diagnosis import Selection
    from tfdoctor.examine import examine, find_target
    from tfdoctor.probes.subjects import own_target

    target = own_target() if python is None else find_target(os.fspath(python))
    return examine(target, Selection(quick, skip=skip, ignore=ignore), timeout=timeout)
