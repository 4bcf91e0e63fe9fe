#!/usr/bin/env bash
# Install what is needed and run the tests. Arguments go to pytest; --quick runs only the quick tests.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --durations 10 "$@"
