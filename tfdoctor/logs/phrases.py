"""Matches phrases in text from which spacing, quotes and markup are gone, so that no way of pasting can hide one."""

import re

from tfdoctor import knowledge
from tfdoctor.record import record

# What wrapping, quoting, Markdown and UTF-16 add or change.
IGNORED = bytes([*range(33), *range(127, 256)]) + b"'\"`>|*_\\#"
_LETTERS_ONLY = bytes(byte if bytes([byte]).isalpha() else 32 for byte in range(256))
LONG_WORD = 6

_FAMILIES = "cudart|cublasLt|cublas|cufft|curand|cusolver|cusparse|cudnn[a-z]{0,25}|nvJitLink"
HOLES = {
    "library": rf"(?:lib(?:{_FAMILIES})\.so[\d.]{{0,16}}|(?:{_FAMILIES})64\d{{1,3}}\.dll)",
    "text": ".{0,60}?",
    "text_without_truth": "(?:(?!True).){0,8}?",
    "label": r"(?:[a-zA-Z]{0,18}[:?=]{1,2}|\){1,2})",
    "path": r"[\w:/]{0,50}?",
    "version": r"[\d.]{1,12}",
    "nonzero": "[1-9]",
    "new_capability": r"(?:[89]|1\d)\.",
    "not_another_package": "(?!-)",
    "not_on_the_cpu": "(?!.{0,200}?byallocator(?:mkl)?cpu)",
    "not_a_name": "(?![a-z.])",
    "basic_name": "(?:version|config|constant|test)",
    "memory_xid": "(?:48|64|95|140)",
    "hardware_xid": f"(?:{'|'.join(number for number in knowledge.table('drivers')['xid'] if number != '79')})",
}


def squeeze(data: bytes) -> bytes:
    return data.translate(None, IGNORED)


def words_in(squeezed: bytes) -> bytes:
    """Each long run of letters, once. A log repeats itself, so this is far less to look through."""
    return b" ".join(word for word in set(squeezed.translate(_LETTERS_ONLY).split()) if len(word) >= LONG_WORD)


@record
class Phrase:
    word: bytes  # its longest run of letters, if that is long
    literals: tuple[bytes, ...]  # the longest first
    pattern: re.Pattern[bytes]

    def search(self, squeezed: bytes, words: bytes) -> re.Match[bytes] | None:
        # Looking for a literal skips through the text, which a regular expression cannot.
        possible = self.word in words and all(each in squeezed for each in self.literals)
        return self.pattern.search(squeezed) if possible else None


def compile_phrase(text: str) -> Phrase:
    parts = re.split(r"\{(\w+)\}", text)
    literals = [squeeze(part.encode()) for part in parts[::2]]
    holes = [HOLES[name].encode() for name in parts[1::2]]
    pattern = b"".join(re.escape(literal) + hole for literal, hole in zip(literals, [*holes, b""], strict=True))
    word = max(words_in(b" ".join(literals)).split(), key=len, default=b"")
    return Phrase(word, tuple(sorted(filter(None, literals), key=len, reverse=True)), re.compile(pattern))
