from setuptools import setup

# The package's metadata is in pyproject.toml.
setup()
