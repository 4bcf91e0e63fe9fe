#!/usr/bin/env bash
# Train the tiny Transformer plain, with routing alone, and with routing and the dual loss, for equal updates.
# Usage: [UPDATES=400] [DUAL_WEIGHTS="0.3 1"] compare_capsules.sh TEXT SRC TGT OUT [flags for train]
# TEXT holds raw train, valid and test files, such as train.en or train.en.gz. Run it again to resume.
# Of several weights, the best on valid is scored on test.
source "$(dirname "$0")/steps.sh"

[ $# -ge 4 ] || usage
src=$2 tgt=$3
open_folders "$4" "$1"
# Only the end is validated and kept, so each system is scored at the same update.
flags=(--max-update "${UPDATES:=400}" --save-interval-updates "$UPDATES" "${@:5}")

valid_bleu() { grep -o '"valid_bleu": "[0-9.]*' "$out/$1/train.log" | tail -n 1 | cut -d '"' -f 4; }

prepare
duals=()
for weight in ${DUAL_WEIGHTS:-0.3 1}; do
  train "dual_$weight" data dual_capsule_transformer_tiny --dual-weight "$weight" "${flags[@]}"
  duals+=("dual_$weight")
done
train plain data dual_transformer_tiny "${flags[@]}"
train routing data dual_capsule_transformer_tiny --dual-weight 0 "${flags[@]}"

: >"$out/scores.txt"
for name in plain routing "${duals[@]}"; do valid_bleu "$name" | report "$name, mean BLEU on valid"; done
dual=$(for name in "${duals[@]}"; do echo "$(valid_bleu "$name") $name"; done | LC_ALL=C sort -g | tail -n 1)
dual=${dual#* }
for way in "$src $tgt" "$tgt $src"; do
  read -r from to <<<"$way"
  for name in plain routing "$dual"; do translate "$name.$to" "$name" test "$from"; done
  for pair in "routing plain" "$dual plain" "$dual routing"; do
    read -r name rival <<<"$pair"
    score "$name.$to" test "$to" --lang "$to" --baseline "$out/$rival.$to" | report "$name against $rival $from-$to"
  done
done
