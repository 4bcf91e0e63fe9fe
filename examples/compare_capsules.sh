#!/usr/bin/env bash
# Train the tiny Transformer plain, with routing alone, and with routing and the dual loss, for equal updates.
# Usage: [UPDATES=700] compare_capsules.sh TEXT SRC TGT OUT [flags for train]
# TEXT holds raw train, valid and test files, such as train.en or train.en.gz. Run it again to resume.
source "$(dirname "$0")/steps.sh"

[ $# -ge 4 ] || usage
src=$2 tgt=$3
open_folders "$4" "$1"
# Only the end is validated and kept, so each system is scored at the same update.
flags=(--max-update "${UPDATES:=700}" --save-interval-updates "$UPDATES" "${@:5}")

prepare
train plain data dual_transformer_tiny "${flags[@]}"
train routing data dual_capsule_transformer_tiny --dual-weight 0 "${flags[@]}"
train dual data dual_capsule_transformer_tiny "${flags[@]}"

: >"$out/scores.txt"
for way in "$src $tgt" "$tgt $src"; do
  read -r from to <<<"$way"
  for name in plain routing dual; do translate "$name.$to" "$name" test "$from"; done
  for pair in "routing plain" "dual plain" "dual routing"; do
    read -r name rival <<<"$pair"
    score "$name.$to" test "$to" --lang "$to" --baseline "$out/$rival.$to" | report "$name against $rival $from-$to"
  done
done
