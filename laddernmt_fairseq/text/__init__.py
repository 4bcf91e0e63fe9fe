"""Reading lines, tokenising and BPE. Nothing here needs torch."""
