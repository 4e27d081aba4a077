"""Matches phrases in text from which spacing, quotes and markup are gone, so that no way of pasting can hide one."""

import re

from tfdoctor import knowledge
from tfdoctor.record import record

# What wrapping, quoting, Markdown and UTF-16 add or change.
IGNORED = bytes([*range(33), *range(127, 256)]) + b"'\"`>|*_\\#"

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
    "not_a_name": "(?![a-z.])",
    "basic_name": "(?:version|config|constant|test)",
    "memory_xid": "(?:48|64|95|140)",
    "hardware_xid": f"(?:{'|'.join(number for number in knowledge.table('drivers')['xid'] if number != '79')})",
}


def squeeze(data: bytes) -> bytes:
    return data.translate(None, IGNORED)


@record
class Phrase:
    literals: tuple[bytes, ...]  # the longest first
    pattern: re.Pattern[bytes]

    def search(self, squeezed: bytes) -> re.Match[bytes] | None:
        # Looking for a long literal skips through the text, which a regular expression cannot.
        return self.pattern.search(squeezed) if all(each in squeezed for each in self.literals) else None


def compile_phrase(text: str) -> Phrase:
    parts = re.split(r"\{(\w+)\}", text)
    literals = [squeeze(part.encode()) for part in parts[::2]]
    holes = [HOLES[name].encode() for name in parts[1::2]]
    pattern = b"".join(re.escape(literal) + hole for literal, hole in zip(literals, [*holes, b""], strict=True))
    return Phrase(tuple(sorted(filter(None, literals), key=len, reverse=True)), re.compile(pattern))
