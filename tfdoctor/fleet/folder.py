"""Saved reports, one for each node."""

import os
from collections.abc import Iterator

from tfdoctor.errors import InputError
from tfdoctor.fleet import Answers
from tfdoctor.report.formats import RENDERERS
from tfdoctor.report.stored import read_report


def read_folder(folder: str) -> Answers:
    """A redacted report has no host name, so a node is named by its file, or by its subfolder as Ansible saves it."""
    try:
        entries = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    answers: Answers = {}
    for entry in entries:
        paths = list(_reports(os.path.join(folder, entry)))
        for path in paths:
            relative = os.path.relpath(path, folder)
            name = entry if len(paths) == 1 and relative != entry else os.path.splitext(relative)[0]
            try:
                answers[relative if name in answers else name] = read_report(path)
            except InputError as error:
                answers[relative if name in answers else name] = str(error).removeprefix(f"{path}: ")
    if not answers:
        raise InputError(f"{folder} holds no .json, .md or .html report")
    return answers


def _reports(entry: str) -> Iterator[str]:
    below = (os.path.join(home, name) for home, _, names in os.walk(entry) for name in sorted(names))
    return (path for path in (entry, *below) if os.path.splitext(path)[1].lower() in RENDERERS and os.path.isfile(path))
