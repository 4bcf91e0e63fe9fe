"""Timing translation and training. A timed system must import only what it needs, so this file imports nothing."""
