"""Finds usable copies of a library, and the least invasive way to make TensorFlow take them."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence

from tfdoctor.plugin import (
    Build,
    ByHand,
    Copy,
    ExposeLibraries,
    Library,
    Remedy,
    RunAsRoot,
    Snapshot,
    Step,
    numbers,
    or_none,
    sonames,
)

from .variables import drop_library_path_entries, same_folder

# Opened by name at run time from inside the library that is the key, and so named in no ELF header.
COMPANIONS = {
    "cudnn": ("libcudnn_", "libnvrtc.so"),
    "cuda": ("libnvidia-ml.", "libnvidia-ptxjitcompiler.", "libnvidia-nvvm.", "libnvidia-gpucomp."),
}


def all_copies(snapshot: Snapshot) -> tuple[Copy, ...]:
    inventory = or_none(snapshot.inventory)
    return tuple(copy for copy in inventory.copies if "/stubs/" not in copy.real_path) if inventory else ()


def usable_copies(snapshot: Snapshot, build: Build, name: str) -> list[Copy]:
    """Best first. libcusolver.so.11, say, is in both CUDA 11 and 12, and only one of them will do."""
    major = numbers(build.cuda_version)[:1]
    copies = all_copies(snapshot)

    def for_this_cuda(copy: Copy) -> bool:
        named = {(found,) for need in copy.needs if (found := sonames.cuda_major(need))}
        return not named or major in named or major < (10,)

    coverage = Counter(os.path.dirname(copy.path) for copy in copies if copy.soname in build.sonames)
    fitting = [copy for copy in copies if copy.soname == name and for_this_cuda(copy)]
    return sorted(
        fitting, key=lambda copy: (not copy.in_wheel, not copy.trusted, -coverage[os.path.dirname(copy.path)])
    )


def expose(snapshot: Snapshot, chosen: Sequence[Copy]) -> Step:
    if unsafe := [copy for copy in chosen if not copy.trusted]:
        folder = os.path.dirname(unsafe[0].path)
        return ByHand(
            f"Others can write to {folder}. If you trust them, add it to LD_LIBRARY_PATH; "
            "otherwise install the libraries in a folder of your own."
        )
    copies = all_copies(snapshot)
    libraries = or_none(snapshot.libraries)
    working = [each for each in (*libraries.needed, *libraries.dependencies) if each.loaded] if libraries else []
    folders = list(dict.fromkeys(os.path.dirname(copy.path) for copy in chosen))
    nearby = [copy for copy in copies if os.path.dirname(copy.path) in folders]
    # Later entries win: what is chosen, over what works today, over what lies beside the chosen, over any copy.
    source: Mapping[str, tuple[str, Sequence[str]]] = {
        **{copy.soname: (copy.path, copy.needs) for copy in (*reversed(copies), *nearby) if copy.trusted},
        **{each.name: (each.path or "", each.needs) for each in working},
        **{copy.soname: (copy.path, copy.needs) for copy in chosen},
    }
    files: dict[str, str] = {}

    def visit(name: str, above: tuple[str, ...] = ()) -> None:
        if name in source and name not in files and name not in above:
            for need in source[name][1]:
                visit(need, (*above, name))
            files[name] = source[name][0]

    for copy in chosen:
        visit(copy.soname)
        prefixes = COMPANIONS.get(sonames.family(copy.soname), ())
        for other in nearby:
            same_major = not other.soname.startswith("libcudnn") or sonames.suffix(other.soname) == sonames.suffix(
                copy.soname
            )
            if other.soname.startswith(prefixes) and same_major:
                visit(other.soname)
    return ExposeLibraries(tuple(files.values()), tuple(folders))


def displace(snapshot: Snapshot, winner: Library, better: Copy | None, summary: str) -> tuple[list[str], Remedy]:
    """Makes `better` win over the file that wins now. Returns evidence of why that one wins, too."""
    folder = os.path.dirname(winner.path or "")
    if winner.source == "LD_LIBRARY_PATH":
        evidence, steps = drop_library_path_entries(snapshot, [folder])
        is_next = better is None or (
            winner.shadowed and os.path.normpath(winner.shadowed[0]) == os.path.normpath(better.path)
        )
        if better and (not is_next or _is_relied_on(snapshot, folder)):
            return evidence, Remedy(summary, (expose(snapshot, [better]),))
        return evidence, Remedy(summary, tuple(steps))
    if winner.source == "preloaded" and (not better or winner.name in snapshot.variables.get("LD_PRELOAD", "")):
        text = f"Remove {winner.path} from LD_PRELOAD, or from the start-up hook that loads it."
        return ["It is loaded before TensorFlow is."], Remedy(summary, (ByHand(text),))
    routes = {"default": "its default folders", "preloaded": "a start-up hook"}
    evidence = [f"The loader gets it through {routes.get(winner.source or '', winner.source)}."]
    if better:
        return evidence, Remedy(summary, (expose(snapshot, [better]),))
    text = f"Take {folder} out of /etc/ld.so.conf.d, or move {winner.path} away."
    return evidence, Remedy(summary, (ByHand(text), RunAsRoot((("ldconfig",),))))


def _is_relied_on(snapshot: Snapshot, folder: str) -> bool:
    """Whether taking the folder off LD_LIBRARY_PATH would lose a library that has no other home."""
    if any(
        each.has_other_libraries and same_folder(each.text, folder) for each in or_none(snapshot.path_entries) or ()
    ):
        return True
    libraries = or_none(snapshot.libraries)
    served = [*libraries.needed, *libraries.dependencies] if libraries else []
    return any(
        same_folder(os.path.dirname(each.path or ""), folder) and not each.shadowed and not each.needed_by
        for each in served
    )
