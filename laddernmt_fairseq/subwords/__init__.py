"""Tokenisers and vocabularies: from raw text to token ids, and back."""
