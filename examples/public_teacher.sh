#!/usr/bin/env bash
# From a public teacher and some text to an exported student. Run it again to resume.
# Usage: [UPDATES=N] [CONTROL=1] public_teacher.sh TEXT OUT [flags of laddernmt train]
# TEXT holds train, valid and test in each language, such as train.en, and perhaps more text in mono.en.
# CONTROL=1 also trains on the raw data, and tests the student against that.
set -euo pipefail

text=${1:?give TEXT and OUT} out=${2:?give TEXT and OUT}
shift 2
src=${SRC:-en} tgt=${TGT:-de} teacher=${TEACHER:-google-t5/t5-small}
arch=(--arch "${ARCH:-ladder_fullynat_fast_small}")
# `laddernmt train` takes only one architecture.
for flag; do [[ ! $flag =~ ^(-a|--arch(=.*)?)$ ]] || arch=(); done

# Gives the name of a file that may be gzipped, or nothing.
found() { for path in "$1" "$1.gz"; do [ ! -f "$path" ] || { echo "$path" && break; }; done; }

# Trains NAME on DATA, exports it, and translates the test set.
learn() {
  local name=$1 data=$2
  shift 2
  if [ ! -f "$out/$name/laddernmt.json" ]; then
    # A latent would run the target's encoder too, and has shown no gain with CTC.
    laddernmt train "$data" ${arch[@]+"${arch[@]}"} --out "$out/$name-run" --max-update "${UPDATES:-3000}" --latent-dim 0 "$@"
    laddernmt export "$out/$name-run" --out "$out/$name"
  fi
  laddernmt translate "$out/$name" -s "$src" --input "$(found "$text/test.$src")" --output "$out/$name.$tgt"
}

[ -f "$out/data/laddernmt.json" ] ||
  laddernmt prepare -s "$src" -t "$tgt" --train "$text/train" --valid "$text/valid" --test "$text/test" --out "$out/data"

mono=$(found "$text/mono.$src")
laddernmt distill "$out/data" --teacher "hf:$teacher" --beam "${BEAM:-1}" --out "$out/distilled" \
  ${mono:+--monolingual "$src=$mono"}

learn student "$out/distilled" "$@"
[ -z "${CONTROL:-}" ] || learn control "$out/data" "$@"
laddernmt score --hyp "$out/student.$tgt" --ref "$(found "$text/test.$tgt")" --lang "$tgt" \
  ${CONTROL:+--baseline "$out/control.$tgt"}
