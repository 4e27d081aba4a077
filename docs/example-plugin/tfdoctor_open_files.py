"""An example plugin: an input pipeline that reads many shards needs many open files."""

from tfdoctor.plugin import WARNING, ByHand, Explanation, Finding, Host, Output, Remedy, Snapshot, Summary, check, probe

WANTED = 4096


@probe("open-files")
def limit(host: Host) -> object:
    text = host.run("sh", "-c", "ulimit -n").output
    return None if text == "unlimited" else int(text)


@check("open-files", title="Open files", ids=["few-open-files"])
def open_files(snapshot: Snapshot) -> Output:
    """The limit on open files suits a sharded dataset."""
    allowed = limit.read(snapshot)
    yield Summary(f"up to {allowed}" if allowed else "no limit")
    if allowed and allowed < WANTED:
        remedy = Remedy("Raise the limit", (ByHand("In the job script:", (("ulimit", "-n", str(WANTED)),)),))
        yield Finding("few-open-files", WARNING, f"A process may open only {allowed} files.", remedy=remedy)


EXPLANATION = Explanation(
    "few-open-files",
    means="tf.data may fail with 'Too many open files' when it interleaves shards.",
    confirm="Run `ulimit -n`.",
    fix=f"Run `ulimit -n {WANTED}` before the job.",
    avoid="Running the job as root.",
)
PLUGIN = [limit, open_files, EXPLANATION]
