"""Running a model on raw text, and exporting one. Running an export needs no torch."""
