"""Runs children and background work against deadlines, and leaves nothing behind."""

import contextlib
import json
import math
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Generic, TypeVar

from tfdoctor.facts import Undetermined, Unknown

T = TypeVar("T")

LAUNCHER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "payloads", "launch.py")
RECORD_MARK = b"@tfdoctor "
MAX_RECORD_BYTES = 4 << 20
MAX_LINE_CHARACTERS = 1000
MAX_LINES = 200
MAX_PROGRAM_BYTES = 1 << 18
KILL_GRACE_SECONDS = 1.0


@dataclass
class Record:
    data: dict[str, Any]
    printed: list[str]  # the last lines that the child printed before this record


@dataclass
class ChildRun:
    records: list[Record] = field(default_factory=list)
    printed: deque[str] = field(default_factory=lambda: deque(maxlen=MAX_LINES))  # since the last record
    exit_code: int | None = None
    timed_out: bool = False

    @property
    def facts(self) -> dict[str, Any]:
        return {key: value for record in self.records for key, value in record.data.items()}

    @property
    def finished(self) -> bool:
        return bool(self.records and self.records[-1].data.get("done"))

    @property
    def ending(self) -> str:
        if self.timed_out:
            return "no answer before the deadline"
        if self.exit_code is not None and -self.exit_code in set(signal.Signals):
            return f"killed by {signal.Signals(-self.exit_code).name}"
        if self.exit_code is not None and self.exit_code >= 0xC0000000:  # an NTSTATUS
            return f"ended by Windows with {self.exit_code:#x}"
        return f"exit status {self.exit_code}"

    @property
    def last_words(self) -> str:
        return f"{self.ending}: {self.printed[-1]}" if self.printed else self.ending


class Task(Generic[T]):
    """Work in a daemon thread, so that a folder that never answers cannot hold the doctor."""

    def __init__(self, subject: str, work: Callable[[], T], seconds: float) -> None:
        self._value: T | Unknown = Unknown(f"{subject} gave no answer in time")
        self._deadline = time.monotonic() + seconds
        self._thread = threading.Thread(target=self._run, args=(subject, work), daemon=True)
        self._thread.start()

    def _run(self, subject: str, work: Callable[[], T]) -> None:
        try:
            self._value = work()
        except Undetermined as gap:
            self._value = Unknown(str(gap))
        except (Exception, SystemExit) as error:
            self._value = Unknown(f"{subject} could not be read: {type(error).__name__}: {error}")

    def result(self) -> T | Unknown:
        self._thread.join(max(0.0, self._deadline - time.monotonic()))
        return self._value


class Runner:
    def __init__(
        self, timeout: float, environment: Mapping[str, str] | None = None, stand_ins: Mapping[str, str] | None = None
    ) -> None:
        self.stand_ins = stand_ins or {}  # in a rehearsal, the edited copy to read for each start-up file
        self.timeout = timeout
        self.environment = dict(os.environ if environment is None else environment)
        self.import_path: Sequence[str] | None = None  # the payloads' sys.path, where it is not their own
        self.abandoned: list[str] = []
        self._children: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            children = list(self._children)
        for child in children:
            _kill(child)

    def start(self, subject: str, work: Callable[[], T], deadlines: int = 1) -> Task[T]:
        # The margin lets a child's own deadline come first, as that says more.
        return Task(subject, work, deadlines * self.timeout + 3 * KILL_GRACE_SECONDS)

    def payload(self, python: str, name: str, request: Mapping[str, Any], **options: Any) -> ChildRun:
        whole = {"doctor": os.getpid(), "import_path": self.import_path, **request}
        return self.run([python, "-B", LAUNCHER, name], request=whole, **options)

    def run(
        self,
        argv: Sequence[str],
        *,
        request: Mapping[str, Any] | None = None,
        variables: Mapping[str, str | None] | None = None,
        seconds: float | None = None,
        on_record: Callable[[dict[str, Any]], None] | None = None,
    ) -> ChildRun:
        """Raises OSError if the program cannot start. With `on_record`, each record renews the deadline."""
        merged = {**self.environment, **(variables or {})}
        if self._closed:
            raise Undetermined("interrupted")
        # Outside the lock: starting a program from a folder that never answers must hold up no other.
        child = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL if request is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={name: value for name, value in merged.items() if value is not None},
            start_new_session=True,
        )
        run = ChildRun()
        try:
            with self._lock:
                self._children.add(child)
                if self._closed:
                    raise Undetermined("interrupted")
            self._follow(child, request, run, seconds or self.timeout, on_record)
        finally:
            self._reap(child, argv)
        run.exit_code = child.returncode
        return run

    def _follow(
        self,
        child: "subprocess.Popen[bytes]",
        request: Mapping[str, Any] | None,
        run: ChildRun,
        seconds: float,
        on_record: Callable[[dict[str, Any]], None] | None,
    ) -> None:
        records: queue.SimpleQueue[Record | None] = queue.SimpleQueue()
        printed = deque[str](maxlen=MAX_LINES)
        threading.Thread(target=_converse, args=(child, request, records, printed), daemon=True).start()
        deadline = time.monotonic() + seconds
        exited = False
        while not run.finished:
            try:
                record = records.get(timeout=min(0.25, max(0.0, deadline - time.monotonic())))
            except queue.Empty:
                if exited or time.monotonic() >= deadline:
                    break
                exited = child.poll() is not None  # a grandchild may be holding the pipe open
                continue
            if record is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(max(0.0, deadline - time.monotonic()))
                break
            run.records.append(record)
            if on_record:
                on_record(record.data)
                deadline = time.monotonic() + seconds
        run.timed_out = not run.finished and child.poll() is None
        run.printed = printed.copy()

    def _reap(self, child: "subprocess.Popen[bytes]", argv: Sequence[str]) -> None:
        _kill(child)
        try:
            child.wait(KILL_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self.abandoned.append(f"process {child.pid} ({os.path.basename(argv[0])} {os.path.basename(argv[-1])})")
        if child.stdin:
            with contextlib.suppress(OSError):
                child.stdin.close()
        with self._lock:
            self._children.discard(child)


def _kill(child: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            child.kill()  # a venv's launcher takes its Python with it
        else:
            os.killpg(child.pid, signal.SIGKILL)


def _converse(
    child: "subprocess.Popen[bytes]",
    request: Mapping[str, Any] | None,
    records: "queue.SimpleQueue[Record | None]",
    printed: deque[str],
) -> None:
    if child.stdin:
        with contextlib.suppress(OSError, ValueError):
            child.stdin.write(json.dumps(request).encode() + b"\n")
            child.stdin.flush()
    if child.stdout:
        with child.stdout:
            _read(child.stdout, records, printed, MAX_PROGRAM_BYTES if request is None else math.inf)
    records.put(None)


def _read(stream: IO[bytes], records: "queue.SimpleQueue[Record | None]", printed: deque[str], room: float) -> None:
    """A program that floods loses its pipe, which ends it."""
    while room > 0 and (line := stream.readline(MAX_RECORD_BYTES)):
        room -= len(line)
        if line.startswith(RECORD_MARK + b"{"):
            with contextlib.suppress(ValueError):
                records.put(Record(json.loads(line[len(RECORD_MARK) :]), list(printed)))
                printed.clear()
                continue
        if text := line[:MAX_LINE_CHARACTERS].decode(errors="replace").rstrip():
            printed.append(text)
