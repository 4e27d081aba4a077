"""What the name of one of NVIDIA's libraries says about it."""

import re

DRIVER = "libcuda.so.1"
NVML = "libnvidia-ml.so.1"

_NVIDIA = re.compile(
    r"lib(cuda|cudart|cublas(Lt)?|cufftw?|curand|cusolver(Mg)?|cusparse|cudnn\w*|cupti|nccl|nvblas|nvJitLink"
    r"|nvrtc(-builtins)?(\.alt)?|nvidia-[\w-]+)\.so(\.[\d.]+)?$"
)
# Only these carry CUDA's own major version; cuFFT, cuSOLVER and cuSPARSE count differently.
_NAMES_CUDA = re.compile(r"lib(?:cudart|cublas|cublasLt|nvJitLink)\.so\.(\d{1,3})")


def is_nvidia(name: str) -> bool:
    return bool(_NVIDIA.match(name))


def family(name: str) -> str:
    """ "libcublasLt.so.12" gives "cublasLt"."""
    return name.removeprefix("lib").partition(".so")[0]


def suffix(name: str) -> str:
    return name.partition(".so.")[2]


def cuda_major(name: str) -> int | None:
    found = _NAMES_CUDA.match(name)
    return int(found[1]) if found else None
