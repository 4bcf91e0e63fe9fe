#!/usr/bin/env bash
# Train and translate both ways with nothing but the stock fairseq tools.
# Usage: stock_fairseq.sh TEXT SRC TGT OUT [more fairseq-train flags]
# TEXT holds train, valid and test files, such as train.en, already tokenised and cut into subwords.
set -euo pipefail
[ $# -ge 4 ] || { sed -n '3,4s/^# //p' "$0" >&2; exit 2; }
text=$1 src=$2 tgt=$3 out=$4
shift 4
plugin=(--user-dir laddernmt_fairseq --task dual_translation)

[ -d "$out/data" ] || fairseq-preprocess -s "$src" -t "$tgt" --joined-dictionary --destdir "$out/data" \
  --trainpref "$text/train" --validpref "$text/valid" --testpref "$text/test"

# Run again, this resumes.
fairseq-train "$out/data" "${plugin[@]}" --arch ladder_fullynat_tiny --criterion ctc_kl \
  --optimizer muon --lr 8e-3 --weight-decay 0.1 --lr-scheduler trapezoid --max-update 3000 --max-tokens 1536 \
  --clip-norm 1 --best-checkpoint-metric bleu --maximize-best-checkpoint-metric \
  --no-epoch-checkpoints --save-dir "$out/checkpoints" "$@"

generate() {
  fairseq-generate "$out/data" "${plugin[@]}" --path "$out/checkpoints/checkpoint_best.pt" \
    -s "$1" -t "$2" --remove-bpe --max-tokens 1024 >"$out/test.$1-$2.txt"
  tail -n 1 "$out/test.$1-$2.txt"
}
generate "$src" "$tgt"
generate "$tgt" "$src"
