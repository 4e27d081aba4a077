"""Many nodes at once. An engine gives each node's snapshot, or the reason why it has none; `summary` compares them."""

from tfdoctor.snapshot import Snapshot

Answers = dict[str, Snapshot | str]
