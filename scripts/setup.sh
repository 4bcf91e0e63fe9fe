#!/usr/bin/env bash
# Make .venv with all that the package and its tests need. Does nothing when .venv is current.
#   PYTHON=python3.11                                       the interpreter to use
#   TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu    where to get torch
#   CONSTRAINTS=FILE                                        the versions to install, in place of the tested ones
set -euo pipefail
cd "$(dirname "$0")/.."

python=$([ -x .venv/bin/python ] && echo .venv/bin/python || echo "${PYTHON:-python3}")
minor=$("$python" -c 'import sys; print(sys.version_info.minor)')
if [ "$minor" -lt 10 ]; then
  echo "This script needs Python 3.10 or newer: name one with PYTHON=..., or see docs/install.md." >&2
  exit 1
elif [ "$minor" = 10 ]; then
  # The makers' fairseq. Its source lacks the files that it would compile if it saw torch, so it builds in isolation.
  constraints=${CONSTRAINTS:-scripts/constraints-3.10.txt} fairseq=(fairseq)
else
  # Without isolation, the fork builds against our torch and does not fetch one of its own.
  constraints=${CONSTRAINTS:-scripts/constraints.txt} fairseq=(--no-build-isolation fairseq-fixed)
fi

stamp=.venv/.installed engine_stamp=.venv/.compiled
wanted="$PWD $(cat pyproject.toml "$constraints" scripts/setup.sh | cksum)"
engine=$(cat setup.py laddernmt_fairseq/native/{,kernels/}*.{cpp,h} | cksum)
install() { .venv/bin/python -m pip install --quiet --constraint "$constraints" "$@"; }

# install_package [arguments for pip]: pip goes on if the native engine does not compile, so say if it is missing.
install_package() {
  echo "Compiling the native engine."
  rm -f laddernmt_fairseq/native/*.so
  install --no-build-isolation "$@"
  if compgen -G 'laddernmt_fairseq/native/*.so' >/dev/null; then
    echo "$engine" >"$engine_stamp"
  else
    echo "It did not compile, so exports will be ONNX. To see why: .venv/bin/python setup.py build_ext"
  fi
}

exec >&2
if [ -x .venv/bin/python ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
  if [ "$(cat "$engine_stamp" 2>/dev/null)" != "$engine" ] || ! compgen -G 'laddernmt_fairseq/native/*.so' >/dev/null; then
    install_package --no-deps --editable .
  fi
  exit 0
fi

# A virtual environment does not survive a move.
case "$(cat "$stamp" 2>/dev/null)" in "" | "$PWD "*) ;; *) rm -rf .venv ;; esac
[ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
# Newer ones refuse the omegaconf that the makers' fairseq needs.
[ "$minor" != 10 ] || install 'pip<24.1'

echo "Installing torch into .venv."
install ${TORCH_INDEX_URL:+--index-url "$TORCH_INDEX_URL"} torch
install numpy cython pybind11 setuptools wheel

# fairseq's extensions are small, and compile sooner with these flags. try_install.sh uses the wheel too.
echo "Installing fairseq and the rest. The first time, fairseq compiles for a few minutes."
CFLAGS="-O1 -g0 ${CFLAGS-}" CXXFLAGS="-O1 -g0 ${CXXFLAGS-}" .venv/bin/python -m pip wheel --quiet --no-deps \
  --constraint "$constraints" --wheel-dir .venv/wheels "${fairseq[@]}" &
compiling=$!
trap 'kill $compiling 2>/dev/null || true' EXIT
# The compiler takes one core, so the rest installs meanwhile.
install --requirement <(grep -v -e fairseq -e kenlm "$constraints")
install kenlm || echo "KenLM did not compile, so the one test that compares with it will be skipped."
wait $compiling
install_package --find-links .venv/wheels --editable '.[dev]'

# fairseq looks for a bare `--user-dir laddernmt_fairseq` beside itself, where an editable install puts nothing.
ln -sfn "$PWD/laddernmt_fairseq" "$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/laddernmt_fairseq"

echo "$wanted" >"$stamp"
