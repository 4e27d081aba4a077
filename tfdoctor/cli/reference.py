"""`tfdoctor log`, `tfdoctor explain` and `tfdoctor checks`, none of which examines a host."""

from typing import Annotated

import typer

from tfdoctor.cli import options, output
from tfdoctor.codec import encode
from tfdoctor.discovery import load_registry
from tfdoctor.errors import reject_unknown
from tfdoctor.explanation import explanations
from tfdoctor.logs.reading import read
from tfdoctor.logs.scan import scan_file
from tfdoctor.report.log import log_document, render_reading
from tfdoctor.report.page import Page


def log(
    path: Annotated[str, typer.Argument(metavar="FILE", help="- for standard input.")], json: options.Json = False
) -> None:
    """Read a pasted TensorFlow log, traceback, nvidia-smi or dmesg output, and give the likely causes."""
    reading = read(scan_file(path))
    if json:
        output.write_json(log_document(reading))
    else:
        output.show(render_reading(reading, output.width()))
    raise typer.Exit(reading.exit_code)


def explain(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A finding's id. Without one, list them.")] = None,
    json: options.Json = False,
) -> None:
    """Say what a finding means, how to confirm it, the fix, and the wrong fixes to avoid."""
    with output.plugins_aside():
        pages = explanations(load_registry().explanations)
    if id is None and json:
        output.write_json({"findings": encode(list(pages.values()))})
        return
    if id is None:
        output.write("".join(f"{each}\n" for each in pages))
        return
    reject_unknown("finding", [id], pages, "`tfdoctor explain` lists them.")
    if json:
        output.write_json(encode(pages[id]))
        return
    page = Page(output.width())
    page.prose(id, "bold")
    for heading, text in pages[id].sections:
        page.blank()
        page.prose(heading, "bold")
        page.prose(text, indent=2)
    output.show(page)


def checks(json: options.Json = False, verbose: options.Verbose = False) -> None:
    """List the checks, and with -v the ids of their findings."""
    with output.plugins_aside():
        registry = load_registry()
    if json:
        rows = [
            {"name": each.name, "description": each.description, "quick": not each.stages, "ids": list(each.ids)}
            for each in registry.checks
        ]
        output.write_json({"checks": rows, "failed_plugins": dict(registry.failures)})
        return
    page = Page(output.width())
    column = max(map(len, registry.names)) + 2
    for each in registry.checks:
        page.prose(each.description + (" Not in --quick." if each.stages else ""), "", column, ((each.name, "bold"),))
        if verbose and each.ids:
            page.prose(", ".join(each.ids), "dim", column)
    for name, error in registry.failures.items():
        page.prose(error, "yellow", column, ((name, "bold"),))
    output.show(page)
