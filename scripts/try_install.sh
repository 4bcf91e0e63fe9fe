#!/usr/bin/env bash
# Install the package in a new environment outside the checkout, with no extra, and run the demo there.
# Then translate with its model in a light install, which has neither torch nor fairseq, and install without a compiler.
# Usage: [UPDATES=N] try_install.sh wheel|sdist|git     UPDATES shortens the demo; git installs the last commit.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
[[ ${1-} =~ ^(wheel|sdist|git)$ ]] || { sed -n '2,4s/^# //p' "$0" >&2 && exit 2; }
"$root/scripts/setup.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH PYTHONDONTWRITEBYTECODE

# The wheel is built from the source distribution, so a file that is missing there shows.
"$root/.venv/bin/python" -m build --no-isolation --outdir dist "$root" >build.log 2>&1 || { cat build.log >&2 && exit 1; }
if grep -E '\.(cpp|h):[0-9:]+ (warning|error)' build.log >&2; then exit 1; fi
case $1 in
  wheel) package=$(echo dist/*.whl) ;;
  sdist) package=$(echo dist/*.tar.gz) ;;
  git) package=git+file://$root ;;
esac

# install ENVIRONMENT [arguments for pip]. fairseq comes as the wheel that setup.sh compiled.
install() {
  [ -d "$1" ] || "$root/.venv/bin/python" -m venv --without-pip "$1"
  "$root/.venv/bin/pip" --python "$1/bin/python" install --quiet --no-compile \
    --find-links "$root/.venv/wheels" --constraint "$root/scripts/constraints.txt" "${@:2}"
}
[ -z "${TORCH_INDEX_URL-}" ] || install full --index-url "$TORCH_INDEX_URL" torch
install full "$package"

if [ -z "${UPDATES-}" ]; then
  full/bin/laddernmt demo --out demo
else
  full/bin/python -c "from laddernmt_fairseq.cli import demo, main
demo.SIZES, demo.UPDATES = dict(train=500, valid=10, test=10), $UPDATES
main(['demo', '--out', 'demo'])"
fi | tee demo.log
[ "$(grep -c ': BLEU ' demo.log)" = 2 ]
[ -f demo/model/en-de.weights ]
full/bin/fairseq-generate demo/data --user-dir laddernmt_fairseq --task dual_translation -s de -t en \
  --path demo/run/checkpoint_best.pt --quiet 2>&1 | grep 'Generate test'

install light --no-deps "$package"
install light --no-warn-conflicts numpy onnxruntime regex subword-nmt tqdm
for env in full light; do $env/bin/laddernmt translate demo/model -s en --input demo/corpus/test.en >$env.de; done
cmp full.de light.de

CC=false CXX=false "$root/.venv/bin/pip" wheel --quiet --no-cache-dir --no-deps --no-build-isolation -w bare dist/*.tar.gz
install light --no-deps --force-reinstall bare/*.whl
echo one two three | light/bin/laddernmt translate "$root/tests/stored/ctc_model" -s en | grep -x "zwei eins drei ja"
if light/bin/laddernmt translate demo/model -s en </dev/null 2>refusal; then exit 1; fi
grep -e '--engine onnx' refusal
echo "The $1 install works, and so do the light one and the one without a compiler."
