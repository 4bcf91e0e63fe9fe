"""Reading users' files as lines and tables, and writing files safely."""
