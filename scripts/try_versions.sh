#!/usr/bin/env bash
# Try other versions of the dependencies, in a copy of the checkout. Both kinds need Python 3.10.
# Usage: [PYTHON=python3.10] [WORK=DIR] try_versions.sh makers|floors     WORK keeps the copy, for a second try.
#   makers   the makers' fairseq 0.12.2: the demo, the stored examples and the tests of the stock tools
#   floors   the lowest version of each dependency that pyproject.toml allows: the demo, and tests that use them
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
[[ ${1-} =~ ^(makers|floors)$ ]] || { sed -n '2,5s/^# //p' "$0" >&2 && exit 2; }
export PYTHON=${PYTHON:-python3.10}
work=${WORK:-$(mktemp -d)}
[ -n "${WORK-}" ] || trap 'rm -rf "$work"' EXIT
mkdir -p "$work"
git -C "$root" ls-files -z --cached --others --exclude-standard | tar -C "$root" --null -T - -c | tar -C "$work" -x
cd "$work"

if [ "$1" = makers ]; then
  scripts/demo.sh
  scripts/test.sh tests/{tasks/test_stock_tools,store/test_stored,checkpoints/test_strangers,models/test_transformer,training/test_resuming,tasks/test_hydra_and_hub}.py
else
  # Each "name>=version" becomes name==version.
  grep -oE '"[A-Za-z0-9_.-]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' | sort -u >floors.txt
  # fairseq brings torchaudio, which must be of the same release as torch.
  torch=$(grep ^torch== floors.txt) && echo "${torch/torch/torchaudio}" >>floors.txt
  export CONSTRAINTS=floors.txt
  scripts/demo.sh
  scripts/test.sh tests/{store/test_stored,evaluation/test_scores,export/test_export,corpus/test_corpora,distillation/test_public_teachers,documents/test_ordinary_text,serving/test_serve,analysis/test_analyze}.py
fi
.venv/bin/pip freeze --exclude-editable | grep -iE "^($(cut -s -d= -f1 "${CONSTRAINTS:-scripts/constraints-3.10.txt}" | paste -sd'|'))=="
echo "All passed with these versions."
