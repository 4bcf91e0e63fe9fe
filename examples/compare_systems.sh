#!/usr/bin/env bash
# Train tiny systems for ten minutes each, and print their BLEU on the test set, also after export.
# Usage: [MINUTES=10] compare_systems.sh TEXT SRC TGT OUT [ARCH ...]
# TEXT holds raw train, valid and test files, such as train.en or train.en.gz. Run it again to resume.
source "$(dirname "$0")/steps.sh"

[ $# -ge 4 ] || usage
src=$2 tgt=$3
open_folders "$4" "$1"
shift 4
[ $# -gt 0 ] || set -- {ladder,vnmt_nat}_{fullynat,lanmt}_tiny

# bleu NAME MODEL FROM TO [flags for translate]
bleu() {
  translate "$1.$4" "$2" test "$3" "${@:5}"
  score "$1.$4" test "$4" | sed -n "s/^BLEU/$1 $3-$4 &/p"
}
both_ways() {
  bleu "$1" "$2" "$src" "$tgt" "${@:3}"
  bleu "$1" "$2" "$tgt" "$src" "${@:3}"
}

require_archs "$@"
prepare
for arch in "$@"; do
  train "$arch" data "$arch" --minutes "${MINUTES:-10}"
  both_ways "$arch" "$arch"
  [[ $arch != *lanmt* ]] || both_ways "$arch.unrefined" "$arch" --iter-decode-max-iter 0
  if exports "$arch"; then
    export_model "$arch" "$arch"
    both_ways "$arch.exported" "$arch.int8"
  fi
done
