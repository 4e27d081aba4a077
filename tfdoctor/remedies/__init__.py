"""Remedies as commands, as a plan and as a script; rehearsed, applied and undone."""
