"""Advice for native Windows, where TensorFlow 2.10 is the last release with CUDA."""

from tfdoctor.plugin import ByHand, Remedy, Snapshot, known, numbers

from ..common import capabilities

WSL_STEP = ByHand(
    "For a current TensorFlow, use WSL2. Keep the Windows driver, and install none in Linux. Run this, and then "
    "`pip install 'tensorflow[and-cuda]'` in a venv there:",
    (("wsl", "--install"),),
)
PINS = ("tensorflow==2.10.1", "numpy<2", "protobuf<3.20")
REDISTRIBUTABLE = "https://aka.ms/vs/17/release/vc_redist.x64.exe"


def both_ways_out(snapshot: Snapshot) -> Remedy:
    """Which of the two is the user's decision, so both are by hand."""
    interpreter, found = known(snapshot.interpreter), [numbers(each) for each in capabilities(snapshot)]
    steps = [WSL_STEP] if all(each >= (6,) for each in found) else []  # WSL2 needs Pascal or newer
    if all((3, 5) <= each < (10,) for each in found):
        text = (
            f"{'Or stay' if steps else 'Stay'} on Windows with TensorFlow 2.10, which needs Python 3.7 to "
            "3.10 (this is "
            f"{interpreter.version}), CUDA 11.2, cuDNN 8.1, NumPy 1 and protobuf 3.19. conda supplies all of it:"
        )
        create = (
            "conda",
            "create",
            "-n",
            "tf210",
            "-c",
            "conda-forge",
            "python=3.10",
            "cudatoolkit=11.2",
            "cudnn=8.1.0",
        )
        steps.append(ByHand(text, (create, ("conda", "activate", "tf210"), ("python", "-m", "pip", "install", *PINS))))
    if not steps:
        return Remedy("Use a newer GPU", (ByHand("No TensorFlow since 1.x runs on this GPU."),))
    caution = "No CUDA, cuDNN or tensorflow-gpu that you install gives a GPU to 2.11 or later on native Windows."
    return Remedy(
        "Use WSL2, or TensorFlow 2.10" if len(steps) > 1 else "Use a TensorFlow that has CUDA", tuple(steps), (caution,)
    )


def install_runtime() -> Remedy:
    text = f"Run Microsoft's installer, {REDISTRIBUTABLE}. Never take a DLL from a download site."
    return Remedy("Install the Visual C++ runtime (x64)", (ByHand(text),))
