# shellcheck shell=bash
# Scoring as the papers do, and setting our figures beside those of LadderNMT's tables.

paper_rows='' beside_paper=''

# paper_row TABLE ARCH FROM_SRC INTO_SRC NAME: declare a row of the paper, with its BLEU in each direction.
paper_row() { paper_rows+="$*"$'\n'; }

# paper_students: print the architecture of each parallel row, at the recipe's size.
paper_students() {
  local arch
  while read -r _ arch _; do
    [[ $arch = '' || $arch = dual_* ]] || sized "$arch"
  done <<<"$paper_rows"
}

# table_of ARCH: print the paper's table for a student.
table_of() { if [[ $1 = *lanmt* ]]; then echo 1; else echo 2; fi; }

# score_as_paper NAME [flags for translate]: report OUT/NAME's BLEU of the kind $paper_bleu, and set $paper_scores.
# With flags, it translates again. Otherwise it takes the translations of `evaluate`.
score_as_paper() {
  local set pair from to file line
  paper_scores=()
  for set in $tests; do
    for pair in "$src-$tgt" "$tgt-$src"; do
      from=${pair%-*} to=${pair#*-}
      file=$1.$set${2:+.paper}.$to
      [ $# -eq 1 ] || translate "$file" "$1/checkpoint_average.pt" "$set" "$from" "${@:2}"
      line=$(score "$file" "$set" "$to" --lang "$to" "${paper_bleu[@]}" | grep '^BLEU')
      report "$1 $set $pair, the paper's kind" <<<"$line"
      [ "$set" != test ] || paper_scores+=("$(awk '{ print $2 }' <<<"$line")")
    done
  done
}

# score_as_table TABLE NAME ARCH [flags for translate]: do `score_as_paper` for one of LadderNMT's two tables.
score_as_table() {
  local table arch there back name
  if [ "$1" = 1 ]; then paper_bleu=(--lowercase); else paper_bleu=(--tokenize moses); fi
  score_as_paper "$2" "${@:4}"
  while read -r table arch there back name; do
    [[ $table = "$1" && ($3 = "$arch" || $3 = "$(sized "$arch")") ]] || continue
    beside_paper+=$(printf "Table %s  %-12s  $src-$tgt %5s, the paper %s  $tgt-$src %5s, the paper %s" \
      "$table" "$name" "${paper_scores[0]}" "$there" "${paper_scores[1]}" "$back")$'\n'
  done <<<"$paper_rows"
}

# choose_paper_decoding NAME: set $decoding to the flags with which OUT/NAME decodes from a sample, and untuned.
choose_paper_decoding() {
  local facts
  facts=$(laddernmt info "$out/$1/checkpoint_average.pt" --json)
  case $facts in
    *'"head": "ctc"'*) decoding=(--sample-latent --blank-penalty 0) ;;
    *'"head": "length"'*) decoding=(--sample-latent --length-scale 1 --iter-decode-max-iter 3) ;;
    *'"head": "dag"'*) decoding=(--sample-latent --head-setting 0) ;;
    *) decoding=() ;;
  esac
}

report_beside_paper() { [ -z "$beside_paper" ] || printf %s "$beside_paper" | sort -s -k2,2 | report "SIZE=$size"; }
