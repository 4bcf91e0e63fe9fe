#!/usr/bin/env python3
"""Run a shell command that prints one JSON value, and keep that as a record for research/tables.py."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from results.records import current_commit, write_record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path, help="the file to write, such as research/records/speed.json")
    parser.add_argument("command", help="one argument, for bash")
    parser.add_argument("--seed", type=int, help="the random seed that the command trains with")
    args = parser.parse_args()
    commit = current_commit()
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", args.command], stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(f"record.py: the command failed with status {done.returncode}, so there is no record")
    try:
        result = json.loads(done.stdout)
    except ValueError as error:
        sys.stdout.buffer.write(done.stdout)
        sys.exit(f"record.py: the command's output is no JSON, so there is no record: {error}")
    write_record(args.record, args.command, commit, args.seed, result)


if __name__ == "__main__":
    main()
