"""Loads libraries in order, saying which one it is at, so that a crash names its file."""

import ctypes
import sys

MYPY = False
if MYPY:
    from typing import Any, Callable

# TensorFlow's flag. Without it, ctypes on Windows does not look on PATH for what a DLL imports.
OPTIONS = {"winmode": 8} if sys.platform == "win32" and sys.version_info >= (3, 8) else {}  # type: dict[str, Any]


def main(request, emit):
    # type: (Any, Callable[..., None]) -> None
    loaded = {}
    for path in request["paths"]:
        emit(loading=path)
        try:
            loaded[path] = ctypes.CDLL(path, **OPTIONS)
            emit(loaded=path, error=None)
        except (OSError, UnicodeError) as error:
            emit(loaded=path, error=str(error))
    cudnn = loaded.get(request.get("cudnn"))
    if cudnn is not None:
        emit(loading=None)
        for name in ("cudnnGetVersion", "cudnnGetCudartVersion"):
            function = getattr(cudnn, name, None)
            if function:
                function.restype = ctypes.c_size_t
                emit(**{name: function()})
