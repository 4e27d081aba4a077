"""The command line: parse, call, print."""

import contextlib
import gc
import os
import signal
import sys

from tfdoctor.errors import InputError
from tfdoctor.report.page import printable

USAGE_ERROR, COULD_NOT_TELL, INTERRUPTED = 2, 3, 130


def main() -> None:
    # The run is short and makes few cycles. Its threads mostly wait, and must get their turn as soon as they wake.
    gc.disable()
    sys.setswitchinterval(0.0005)
    # As exceptions, these unwind through the runner, which kills its children.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    try:
        from tfdoctor.cli.app import build_app

        build_app(sys.argv[1:])(prog_name="tfdoctor")
    except InputError as error:
        _stop(str(error), USAGE_ERROR)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        if os.environ.get("TFDOCTOR_DEBUG"):
            raise
        _stop(
            f"internal error, please report it: {type(error).__name__}: {error} (TFDOCTOR_DEBUG=1 shows where)",
            COULD_NOT_TELL,
        )
    finally:
        gc.freeze()  # which spares the collection at exit


def _stop(message: str, code: int) -> None:
    with contextlib.suppress(OSError):
        print(f"tfdoctor: {printable(message)}", file=sys.stderr)
    sys.exit(code)
