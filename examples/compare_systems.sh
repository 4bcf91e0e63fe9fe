#!/usr/bin/env bash
# Train tiny systems for ten minutes each, and print their BLEU on the test set. Finished steps are skipped.
# Usage: compare_systems.sh TEXT SRC TGT OUT [ARCH ...]
# TEXT holds raw train, valid and test files, such as train.en or train.en.gz.
set -euo pipefail
[ $# -ge 4 ] || { sed -n '3,4s/^# //p' "$0" >&2; exit 2; }
text=$1 src=$2 tgt=$3 out=$4
shift 4
[ $# -gt 0 ] || set -- {ladder,vnmt_nat}_{fullynat,lanmt}_tiny

test_file() { if [ -e "$text/test.$1" ]; then echo "$text/test.$1"; else echo "$text/test.$1.gz"; fi; }

# bleu NAME MODEL FROM TO [flags for translate]
bleu() {
  local hyp="$out/$1.$4"
  [ -e "$hyp" ] || laddernmt translate "$2" -s "$3" --input "$(test_file "$3")" --output "$hyp" "${@:5}"
  echo "$1 $3-$4 $(laddernmt score --hyp "$hyp" --ref "$(test_file "$4")" | grep BLEU)"
}
both_ways() {
  bleu "$1" "$2" "$src" "$tgt" "${@:3}"
  bleu "$1" "$2" "$tgt" "$src" "${@:3}"
}

[ -d "$out/data" ] || laddernmt prepare -s "$src" -t "$tgt" --out "$out/data" \
  --train "$text/train" --valid "$text/valid" --test "$text/test"

for arch in "$@"; do
  run=$out/$arch
  [ -e "$run.done" ] || laddernmt train "$out/data" --arch "$arch" --out "$run" --minutes "${MINUTES:-10}"
  touch "$run.done"
  both_ways "$arch" "$run"
  case $arch in
    *lanmt*) both_ways "$arch.unrefined" "$run" --iter-decode-max-iter 0 ;;
    ladder_fullynat*)
      [ -d "$run.int8" ] || laddernmt export "$run" --out "$run.int8"
      both_ways "$arch.exported" "$run.int8" ;;
  esac
done
