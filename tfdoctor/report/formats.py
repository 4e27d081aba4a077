"""Saves a diagnosis in the format that the file's name asks for."""

import json
import os
from collections.abc import Callable

from tfdoctor.diagnosis import Diagnosis
from tfdoctor.errors import InputError
from tfdoctor.remedies.writes import write_atomically
from tfdoctor.report.document import to_document
from tfdoctor.report.markdown import to_markdown
from tfdoctor.report.web import to_web_page

RENDERERS: dict[str, Callable[[Diagnosis], str]] = {
    ".json": lambda diagnosis: json.dumps(to_document(diagnosis), indent=1) + "\n",
    ".md": to_markdown,
    ".markdown": to_markdown,
    ".html": to_web_page,
    ".htm": to_web_page,
}


def check_extension(path: str) -> None:
    if os.path.splitext(path)[1].lower() not in RENDERERS:
        raise InputError(f"{path}: a report's name ends in .json, .md or .html")


def check_destination(path: str) -> None:
    """Before the work, so that a slip does not cost a whole run."""
    check_extension(path)
    if os.path.isdir(path):
        raise InputError(f"{path}: this is a folder")
    if not os.path.isdir(os.path.dirname(os.path.abspath(path))):
        raise InputError(f"{path}: there is no such folder")


def save(diagnosis: Diagnosis, path: str) -> None:
    save_text(RENDERERS[os.path.splitext(path)[1].lower()](diagnosis), path)


def save_text(text: str, path: str) -> None:
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
            with open(path, "wb") as file:
                file.write(text.encode())
        else:
            write_atomically(path, text.encode())
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
