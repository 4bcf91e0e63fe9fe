"""Results: storing them as records, and summing up the study's over its seeds."""
