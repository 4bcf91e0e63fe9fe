"""Reading files, tokenising, and language codes. Nothing here needs torch."""
