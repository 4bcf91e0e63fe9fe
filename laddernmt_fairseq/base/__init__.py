"""What every other folder may use: errors, directions, language codes, the machine, and progress."""
