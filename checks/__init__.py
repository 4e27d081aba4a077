"""tfdoctor's built-in checks, in the order in which they are shown."""

from .benchmark import benchmark
from .compatibility import compatibility
from .cudnn import cudnn
from .driver import driver
from .kernels import kernels
from .libraries import libraries
from .memory import memory
from .paths import paths
from .placement import placement
from .tensorflow import tensorflow
from .toolkit import toolkit
from .visibility import visibility

CHECKS = (
    driver,
    tensorflow,
    visibility,
    libraries,
    paths,
    compatibility,
    cudnn,
    toolkit,
    memory,
    placement,
    kernels,
    benchmark,
)
