"""Errors that reach the user as one line."""

from collections.abc import Collection, Iterable


class InputError(Exception):
    """Wrong usage or unreadable input. The command line prints it and exits 2."""


def reject_unknown(kind: str, given: Iterable[str], valid: Collection[str]) -> None:
    for name in given:
        if name not in valid:
            from difflib import get_close_matches

            nearest = get_close_matches(name, valid, n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else "`tfdoctor checks -v` lists them."
            raise InputError(f"no {kind} is called {name!r}. {hint}")
