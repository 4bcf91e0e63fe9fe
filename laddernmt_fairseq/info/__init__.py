"""What a data folder, a run or an export is, and what made it."""
