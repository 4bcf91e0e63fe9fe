"""Translating text as people write it: sentences, protected spans, glossaries, and whole files."""
