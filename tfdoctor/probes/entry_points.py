"""Entry points, read directly: importlib.metadata takes longer to import than a tenth of a quick run."""

import os
import re
import sys

from tfdoctor.probes.files import list_folder, read_text


def entry_points(group: str) -> dict[tuple[str, str], str]:
    """By distribution and name, each as "module:attribute". Of two copies of a distribution, the first counts."""
    found = {}
    seen = set()
    for folder in dict.fromkeys(entry for entry in sys.path if isinstance(entry, str)):
        for entry in list_folder(folder or "."):
            distribution = entry.partition("-")[0].removesuffix(".egg").lower()
            if entry.endswith((".dist-info", ".egg-info")) and distribution not in seen:
                seen.add(distribution)
                section = read_text(os.path.join(folder, entry, "entry_points.txt")).partition(f"[{group}]")[2]
                rows = (
                    re.findall(
                        r"(?m)^\s*([^=\s#][^=\n]*?)\s*=\s*([\w.]+(?:\s*:\s*[\w.]+)?)", section.partition("\n[")[0]
                    )
                    if section
                    else ()
                )
                found.update({(distribution, name): value.replace(" ", "") for name, value in rows})
    return found
