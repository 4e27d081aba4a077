"""Remedies as commands."""
