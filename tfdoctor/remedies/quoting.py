"""Text as one word of a bash command, whatever it holds."""

import os
import shlex
from collections.abc import Iterable


def quote(text: str) -> str:
    """Never holds a control character, so the word is also safe to print and fits on one line."""
    if text.isprintable():
        return shlex.quote(text)
    return "$'" + "".join(map(_escape, text)) + "'"


def _escape(character: str) -> str:
    if character.isascii() and character.isprintable():
        return "\\" + character if character in "\\'" else character
    try:
        data = os.fsencode(character)
    except UnicodeEncodeError:
        data = character.encode("utf-8", "surrogatepass")
    return "".join(f"\\x{byte:02x}" for byte in data)


def command_line(argv: Iterable[str]) -> str:
    return " ".join(map(quote, argv))
