#!/usr/bin/env bash
# Install what is needed and run the demo. `--out DIR` keeps its model.
set -euo pipefail
root=$(dirname "$0")/..
"$root/scripts/setup.sh"
exec "$root/.venv/bin/laddernmt" demo "$@"
