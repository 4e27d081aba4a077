"""Check: LD_LIBRARY_PATH and PATH themselves, and the start-up files behind them."""

import re
from collections.abc import Iterator, Sequence

from tfdoctor.plugin import (
    ERROR,
    INFO,
    WARNING,
    Assignment,
    ByHand,
    Finding,
    Output,
    PathEntry,
    Remedy,
    SetVariable,
    Snapshot,
    Summary,
    Unknown,
    check,
    known,
    or_none,
    paths,
)

from .advice.variables import (
    CURLY_QUOTES,
    assignments,
    cite,
    edit,
    has_curly_quotes,
    same_folder,
    setters_of_entry,
    straighten,
    unknown_origin,
)
from .common import is_windows, library_path_variable, listed

_ABOUT_CUDA = re.compile(r"cuda|cudnn|nvidia", re.IGNORECASE)


@check("paths", ids=["profile-syntax-error", "path-entry-malformed", "path-entry-dead", "path-entry-silent"])
def search_paths(snapshot: Snapshot) -> Output:
    """Dead entries, `~` and curly quotes in LD_LIBRARY_PATH and PATH, with the file and line that set them."""
    if snapshot.silent_folders:
        yield _silent(snapshot)
    entries = known(snapshot.path_entries)
    variable = library_path_variable(snapshot)
    library_path = [each for each in entries if each.variable == variable]
    state = (
        f"has {len(library_path)} {'entry' if len(library_path) == 1 else 'entries'}" if library_path else "is not set"
    )
    details = [f"{each.variable}: {each.text}{'' if each.exists else ' (no such folder)'}" for each in entries]
    yield Summary(f"{variable} {state}", details)
    yield from _syntax_errors(snapshot)
    # An entry of PATH matters here only if it was meant to lead to CUDA.
    relevant = [each for each in entries if each.variable == "LD_LIBRARY_PATH" or _ABOUT_CUDA.search(each.text)]
    malformed = {each: flaw for each in relevant if not each.exists and (flaw := _flaw(each.text))}
    for entry, flaw in malformed.items():
        yield _malformed(snapshot, entry, flaw)
    if dead := [each for each in relevant if not each.exists and each not in malformed]:
        variables = listed(each.variable for each in dead)
        evidence = [
            line
            for each in dead[:5]
            for line in (each.text, *map(cite, setters_of_entry(snapshot, each.variable, each.text)))
        ]
        yield Finding(
            "path-entry-dead",
            INFO,
            f"Some entries of {variables} lead nowhere. They do no harm in themselves.",
            evidence,
        )


def _flaw(text: str) -> str | None:
    if has_curly_quotes(text):
        return "curly quotes, which the shell takes for part of the name"
    if text.startswith("~"):
        return "a ~, which is not expanded inside quotes"
    if "\r" in text:
        return "a carriage return, from a file saved with Windows line ends"
    if re.search(r"\$\{?(?!ORIGIN|LIB|PLATFORM)[A-Za-z_]", text):
        return "a variable that was never expanded"
    return "quotes or spaces that are part of the name" if text != text.strip("\"' ") else None


def _silent(snapshot: Snapshot) -> Finding:
    names = ("LD_LIBRARY_PATH", "PYTHONPATH", "PATH")
    separator = ";" if is_windows(snapshot) else ":"
    held = [
        (name, each)
        for name in names
        for each in snapshot.silent_folders
        if each in snapshot.variables.get(name, "").split(separator)
    ]
    stops_python = isinstance(snapshot.interpreter, Unknown) and any(name != "PATH" for name, _ in held)
    consequence = "so Python does not start" if stops_python else "and whatever searches it will hang"
    step = ByHand("Bring the mount back, or take the entry out of the variable.")
    title = f"A folder on a search path does not answer, {consequence}."
    evidence = [f"{name}: {folder}" for name, folder in held[:5]]
    return Finding(
        "path-entry-silent", ERROR if stops_python else WARNING, title, evidence, Remedy("Stop searching it", (step,))
    )


def _malformed(snapshot: Snapshot, entry: PathEntry, flaw: str) -> Finding:
    setters = setters_of_entry(snapshot, entry.variable, entry.text)
    steps = straighten(setters)
    if entry.text.startswith("~/"):
        tilde = re.compile(r'(?<=[":])~(?=/)')
        steps = [
            edit(each, each.text.replace(each.word, tilde.sub("$HOME", each.word)))
            for each in setters
            if '"' in each.word
        ]
    elif "\r" in entry.text:
        steps = [ByHand("Give the file Unix line ends:", (("sed", "-i", r"s/\r$//", each.path),)) for each in setters]
    if steps and "\r" not in entry.text:
        steps.append(SetVariable(entry.variable, _corrected(snapshot, entry.variable)))
    evidence = [
        f"The entry is {entry.text!r}.",
        *([cite(each) for each in setters] or [unknown_origin(snapshot, entry.variable, "it")]),
    ]
    remedy = Remedy("Correct the line", tuple(steps)) if steps else None
    return Finding("path-entry-malformed", WARNING, f"An entry of {entry.variable} has {flaw}.", evidence, remedy)


def _corrected(snapshot: Snapshot, variable: str) -> str:
    unquoted = re.sub("[“”„‘’]", "", snapshot.variables.get(variable, ""))
    return re.sub(r"(?<![^:])~(?=/)", lambda _: known(snapshot.machine).home, unquoted)


def _syntax_errors(snapshot: Snapshot) -> Iterator[Finding]:
    profiles = or_none(snapshot.profiles)
    for fault in profiles.faults if profiles else ():
        curly = [
            each
            for each in (profiles.assignments if profiles else ())
            if each.path == fault.path and has_curly_quotes(each.text)
        ]
        steps = straighten(curly) or [
            ByHand(f"Correct line {fault.line}; this checks the file:", (("bash", "-n", fault.path),))
        ]
        evidence = [f"Line {fault.line}: {fault.message}", *(cite(each, "Curly quote at") for each in curly)]
        title = f"{fault.path} has a syntax error, so the shell stops reading it there."
        yield Finding("profile-syntax-error", WARNING, title, evidence, Remedy("Correct the line", tuple(steps)))


def failed_attempts(snapshot: Snapshot, folders: Sequence[str]) -> list[tuple[Assignment, list[str]]]:
    """Lines that were meant to put one of these folders on LD_LIBRARY_PATH, each with why it did not."""
    if is_windows(snapshot):
        stored = [
            each
            for each in assignments(snapshot, "PATH")
            if any(same_folder(entry, folders[0]) for entry in each.value.split(";"))
        ]
        stale = not known(snapshot.interpreter).is_store
        return [
            (each, [f"The PATH in {each.path} has it. This terminal is older than that: open a new one."])
            for each in stored
            if stale
        ]
    lines = assignments(snapshot, "LD_LIBRARY_PATH")
    attempts = []
    for index, each in enumerate(lines):
        if why := _why_it_failed(snapshot, each, lines[index + 1 :], folders):
            attempts.append((each, [cite(each, "Meant to be set at"), f"  {why}"]))
    return attempts


def _why_it_failed(
    snapshot: Snapshot, line: Assignment, later: Sequence[Assignment], folders: Sequence[str]
) -> str | None:
    machine = or_none(snapshot.machine)
    written = [piece.strip("\"' ") for piece in line.value.translate(CURLY_QUOTES).split(":")]
    meant = [re.sub(r"^~(?=/)", lambda _: machine.home if machine else "~", piece) for piece in written]
    if not any(same_folder(piece, folder) for piece in meant for folder in folders):
        stumps = [piece for piece in written if piece.count("/") == 1 and any(each.endswith(piece) for each in folders)]
        if stumps:
            why = f"${line.undefined[0]} is not set yet" if line.undefined else "a variable was expanded too early"
            return f"{stumps[0]} looks like the end of a CUDA path whose start is lost: {why}."
        near = [
            piece
            for piece in meant
            if _ABOUT_CUDA.search(piece) and any(each.startswith(paths.dirname(piece)) for each in folders)
        ]
        return f"It names {near[0]}, and the files are in {folders[0]}." if near and len(folders) == 1 else None
    in_effect = snapshot.variables.get("LD_LIBRARY_PATH", "").split(":")
    if all(any(same_folder(entry, folder) for entry in in_effect) for folder in folders):
        return None
    if has_curly_quotes(line.text):
        return "Its curly quote is no quote to the shell."
    if line.spaced:
        return "The shell allows no spaces around =."
    if not line.exported:
        return "Without `export`, programs do not see it."
    if meant != written:
        return "A ~ inside quotes is not expanded."
    if "\r" in snapshot.variables.get("LD_LIBRARY_PATH", ""):
        return "The file has Windows line ends, so the value ends in a carriage return."
    if overwriting := next((each for each in later if not each.keeps_old_value), None):
        return f"{overwriting.path}:{overwriting.line} then replaces the whole value."
    profiles = or_none(snapshot.profiles)
    if fault := next((each for each in (profiles.faults if profiles else ()) if each.path == line.path), None):
        return f"The shell stops at a syntax error on line {fault.line}."
    if "/activate" in line.path or line.syntax == "conda":
        return "That runs when the environment is activated, and this process was started without that."
    return "That line has not run for this process: it is older than the line, or was started without that file."
