"""Describing a data folder, a run or an export: what it holds, and how it was made."""
