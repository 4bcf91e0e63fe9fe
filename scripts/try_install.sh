#!/usr/bin/env bash
# Install the package in a new environment outside the checkout, with no extra, and run the demo there.
# Then serve its model from the light distribution, install that beside the whole one, and install without a compiler.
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
tar -xf dist/*.tar.gz --one-top-level=source --strip-components=1
# wheel FOLDER SOURCE: build a wheel as if there were no compiler.
wheel() { CC=false CXX=false "$root/.venv/bin/pip" wheel --quiet --no-cache-dir --no-deps --no-build-isolation -w "$@"; }
case $1 in
  wheel)
    package=$(echo dist/*.whl)
    # The engine is not compiled twice: the light build finds the whole one's in its build folder, and up to date.
    wheel bare-light ./source/light
    "$root/.venv/bin/python" -m zipfile --extract "$package" unpacked
    cp unpacked/laddernmt_fairseq/native/*.so source/light/build/lib.*/laddernmt_light/laddernmt_fairseq/native/
    wheel light-dist ./source/light
    light=$(echo light-dist/*.whl)
    ;;
  sdist) package=$(echo dist/*.tar.gz) light=./source/light ;;
  git) package=git+file://$root light=git+file://$root#subdirectory=light ;;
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

# As users make it: with pip inside, and with compiled bytecode.
"$root/.venv/bin/python" -m venv light
light/bin/pip install --quiet --disable-pip-version-check --constraint "$root/scripts/constraints.txt" "$light"
size=$(du -s --block-size=1MB light | cut -f1)
echo "The light environment has $size MB."
[ "$size" -lt 200 ]
for env in full light; do $env/bin/laddernmt translate demo/model -s en --input demo/corpus/test.en >$env.de; done
cmp full.de light.de
light/bin/laddernmt info demo/model | grep '^engine *native'
light/bin/python "$root/research/serve_load.py" demo/model -s en --input demo/corpus/test.en --requests 20

# refuses TEXT COMMAND...
refuses() { ! "${@:2}" </dev/null 2>refusal && grep -e "$1" refusal; }
translates() { echo one two three | "${@:2}" translate "$root/tests/stored/$1" -s en | grep -x "zwei eins drei ja"; }
uninstall() { "$root/.venv/bin/pip" --python "$1/bin/python" uninstall --quiet --yes "$2"; }
refuses 'light install only' light/bin/laddernmt translate demo/run -s en
refuses '`onnx` extra' light/bin/laddernmt translate "$root/tests/stored/ctc_model" -s en
refuses '`onnx` extra' full/bin/laddernmt translate "$root/tests/stored/ctc_model" -s en
refuses '`onnx` extra' full/bin/laddernmt export demo/run --engine onnx --out unwritten
translates length_model light/bin/laddernmt
refuses '`serve` extra' full/bin/laddernmt serve demo/model --port 0

# Where both are installed, the whole one is used: here one without the engine. Either outlives the other.
wheel bare dist/*.tar.gz
install light --no-deps bare/*.whl
install light --no-warn-conflicts onnxruntime
translates ctc_model light/bin/laddernmt
refuses '--engine onnx' light/bin/laddernmt translate demo/model -s en
uninstall light laddernmt-fairseq
translates native_model light/bin/python -m laddernmt_fairseq
install light --no-deps bare/*.whl
uninstall light laddernmt-light
translates ctc_model light/bin/python -m laddernmt_fairseq
echo "The $1 install works, and so do the light one and the one without a compiler."
