"""Converting a public translator into a fast student, within a time limit."""
