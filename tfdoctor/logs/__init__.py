"""Reads a pasted log: `scan` finds the signs in it, and `reading` weighs them."""
