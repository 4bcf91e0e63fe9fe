# shellcheck shell=bash
# The laddernmt commands that several recipes run, each as a stage.

# prepare [flags for prepare]: make OUT/data, unless it was made from the same text.
prepare() {
  local name file sums=''
  for name in {train,valid,test}.{"$src","$tgt"}; do
    file=$(text_file "$name")
    sums+="$(gzip -dcf <"$file" | cksum);"
  done
  stage data "$sums" binarize "$@"
}

binarize() {
  rm -rf "$out/data" # prepare cannot resume.
  laddernmt prepare -s "$src" -t "$tgt" --train "$text/train" --valid "$text/valid" --test "$text/test" \
    --out "$out/data" "$@"
}

# train NAME DATA ARCH [flags for train]: train OUT/NAME on OUT/DATA.
train() { stage "$1" "$(stamp "$2")" laddernmt train "$out/$2" --arch "$3" --out "$out/$1" "${@:4}"; }

# average NAME: average the last checkpoints of OUT/NAME.
average() { stage "$1/checkpoint_average.pt" "$(stamp "$1")" laddernmt average "$out/$1"; }

# minutes_of NAME: print how long OUT/NAME has trained, rounded up to a tenth of a minute.
minutes_of() {
  laddernmt info "$out/$1/checkpoint_last.pt" --json | LC_ALL=C awk '/"minutes": [0-9]/ { print $2 + 0.1 }'
}

# exports ARCH: succeed if it is one of the four parallel systems, which the recipes export.
exports() { [[ $1 = *fullynat* || $1 = *lanmt* ]]; }

# export_model NAME MODEL: write OUT/NAME.int8.
export_model() { stage "$1.int8" "$(stamp "$2")" laddernmt export "$out/$2" --out "$out/$1.int8"; }

# translate NAME MODEL SET FROM [flags for translate]: write OUT/NAME, from each line whole and unaltered.
translate() {
  local file
  file=$(text_file "$3.$4")
  stage "$1" "$(stamp "$2") $(cksum <"$file")" \
    laddernmt translate "$out/$2" -s "$4" --input "$file" --output "$out/$1" --no-split --no-protect "${@:5}"
}

# score NAME SET LANG [flags for score]: score OUT/NAME against every reference.
score() {
  local file words=(laddernmt score --hyp "$out/$1" "${@:4}")
  while read -r file; do words+=(--ref "$file"); done < <(versions "$2" "$3")
  "${words[@]}"
}

# report LABEL: print each line of results under the label, and keep it in OUT/scores.txt.
report() { sed "s|^|$1  |" | tee -a "$out/scores.txt"; }

# choose_lenpen NAME: set $best_lenpen to the one of LENPENS that gives the best mean BLEU on valid.
choose_lenpen() {
  local lenpen pair from to trials=''
  for lenpen in $LENPENS; do
    trials+=$lenpen
    for pair in "$src-$tgt" "$tgt-$src"; do
      from=${pair%-*} to=${pair#*-}
      translate "$1.valid-$lenpen.$to" "$1/checkpoint_average.pt" valid "$from" --lenpen "$lenpen"
      trials+=" $(score "$1.valid-$lenpen.$to" valid "$to" --lang "$to" | awk '$1 == "BLEU" { print $2 }')"
    done
    trials+=$'\n'
  done
  printf %s "$trials" | report "$1 valid, lenpen and BLEU each way"
  best_lenpen=$(LC_ALL=C awk 'NR == 1 || $2 + $3 > most { most = $2 + $3; best = $1 } END { print best }' <<<"$trials")
}

# evaluate NAME [RIVAL [flags for score]]: translate each test set both ways, and score it.
# RIVAL is an evaluated system to test against; the flags are for that test. $lenpen and $greedy, if set, are for a Transformer.
evaluate() {
  local set pair from to began standard
  for set in $tests; do
    for pair in "$src-$tgt" "$tgt-$src"; do
      from=${pair%-*} to=${pair#*-}
      translate "$1.$set.$to" "$1/checkpoint_average.pt" "$set" "$from" \
        ${lenpen:+--lenpen "$lenpen"} ${greedy:+--beam 1}
      began=$SECONDS standard=("$1.$set.$to" "$set" "$to" --lang "$to")
      score "${standard[@]}" | grep -E '^(BLEU|chrF|TER) ' | report "$1 $set $pair"
      if [ $# -gt 1 ]; then
        score "${standard[@]}" "${@:3}" --baseline "$out/$2.$set.$to" | sed -n '/^Paired/,$p' |
          report "$1 against $2 $set $pair"
      fi
      say "$1.$set.$to: scored in $(clock $((SECONDS - began)))"
    done
  done
}

# evaluate_export NAME: translate the test set both ways with the export OUT/NAME, and report its BLEU.
evaluate_export() {
  local pair from to
  for pair in "$src-$tgt" "$tgt-$src"; do
    from=${pair%-*} to=${pair#*-}
    translate "$1.test.$to" "$1" test "$from"
    score "$1.test.$to" test "$to" --lang "$to" | grep '^BLEU' | report "$1 test $pair"
  done
}
