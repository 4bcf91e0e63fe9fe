"""Readers of the files that hold both languages of a corpus."""
