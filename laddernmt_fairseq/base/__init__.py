"""What every other folder may use: errors, directions, language codes, and the machine."""
