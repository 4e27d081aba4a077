"""Everything that reads the host. Probes return plain data, and never judge it."""
