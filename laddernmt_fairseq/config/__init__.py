"""The models' options and architectures, as plain data that needs no torch."""
