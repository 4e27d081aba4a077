"""Remedies that fit the host, shared by the checks."""
