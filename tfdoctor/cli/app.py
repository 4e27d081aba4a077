"""The application, with `tfdoctor`, `tfdoctor bench` and `tfdoctor checks`."""

from typing import Annotated

import typer

from tfdoctor import __version__
from tfdoctor.cli import fix, options, output
from tfdoctor.diagnosis import Diagnosis, Selection
from tfdoctor.errors import InputError
from tfdoctor.examine import DEFAULT_TIMEOUT, examine, find_target
from tfdoctor.finding import Severity
from tfdoctor.registry import load_registry
from tfdoctor.report import document, terminal
from tfdoctor.report.page import Page

# What a matmul depends on, so that `bench` can say why there is no figure.
BENCH_CHECKS = ("driver", "tensorflow", "visibility", "libraries", "compatibility", "memory", "placement", "benchmark")

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        output.write(f"tfdoctor {__version__}\n")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def diagnose(
    context: typer.Context,
    python: options.Python = None,
    pid: options.Pid = None,
    kernel: options.Kernel = None,
    quick: options.Quick = False,
    json: options.Json = False,
    verbose: options.Verbose = False,
    only: options.Only = None,
    skip: options.Skip = None,
    ignore: options.Ignore = None,
    fail_on: options.FailOn = Severity.ERROR,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Say why TensorFlow does not see or use the NVIDIA GPU, or prove that it does.

    Exit codes: 0 ready, 1 a fault, 2 wrong usage, 3 could not tell.
    """
    if context.invoked_subcommand:
        _pass_down(context)
        return
    selection = Selection(quick, options.names(only), options.names(skip), options.names(ignore))
    target = find_target(python, pid, kernel)
    with output.live_progress() as progress:
        diagnosis = examine(
            target, selection, timeout=timeout, compare=target.environment is not None, progress=progress
        )
    _print(diagnosis, options.subject_arguments(python, pid, kernel), json, verbose)
    raise typer.Exit(diagnosis.exit_code(fail_on))


def _pass_down(context: typer.Context) -> None:
    """`tfdoctor --python X bench` means `tfdoctor bench --python X`."""
    name = context.invoked_subcommand or ""
    accepted = {each.name for each in context.command.commands[name].params}  # type: ignore[attr-defined]
    given = {
        key: value
        for key, value in context.params.items()
        if (source := context.get_parameter_source(key)) and source.name == "COMMANDLINE"
    }
    for key in given.keys() - accepted:
        raise InputError(f"`tfdoctor {name}` has no option --{key.replace('_', '-')}")
    context.default_map = {name: given}


app.command()(fix.fix)


@app.command()
def bench(
    python: options.Python = None,
    json: options.Json = False,
    verbose: options.Verbose = False,
    ignore: options.Ignore = None,
    fail_on: options.FailOn = Severity.ERROR,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
) -> None:
    """Time and verify a matmul on every GPU. With no GPU, give the CPU's figure and exit 1."""
    selection = Selection(only=BENCH_CHECKS, ignore=options.names(ignore))
    with output.live_progress() as progress:
        diagnosis = examine(find_target(python), selection, timeout=timeout, cpu_fallback=True, progress=progress)
    _print(diagnosis, options.subject_arguments(python, None, None), json, verbose)
    raise typer.Exit(1 if diagnosis.verdict.gpus == 0 else diagnosis.exit_code(fail_on))


@app.command()
def checks(json: options.Json = False, verbose: options.Verbose = False) -> None:
    """List the checks, and with -v the ids of their findings."""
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


def _print(diagnosis: Diagnosis, subject: list[str], json: bool, verbose: bool) -> None:
    if json:
        output.write_json(document.to_document(diagnosis))
    else:
        output.show(terminal.render(diagnosis, output.width(), verbose, output.fix_command(*subject)))
