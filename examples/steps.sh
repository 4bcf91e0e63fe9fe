# shellcheck shell=bash
# The steps that the recipes share. Source it; docs/recipes.md has the settings.
set -euo pipefail

# A checkout's own environment serves when none is active.
PATH=$PATH:$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.venv/bin

# A recipe overrules these.
src='' tgt='' size=full full_merges='' parts=()

say() { echo "[${0##*/}] $*" >&2; }
die() { say "error: $*" && exit 1; }
usage() { sed -n '2,/^[^#]/s/^# //p' "$0" >&2 && exit 2; }
absolute() { (CDPATH='' cd -- "$1" && pwd); }
clock() { printf '%d:%02d:%02d' $(($1 / 3600)) $(($1 / 60 % 60)) $(($1 % 60)); }

# Stages

# open_folders OUT [TEXT]
open_folders() {
  command -v laddernmt >/dev/null || die "laddernmt is not installed: run scripts/setup.sh"
  text=
  if [ $# -gt 1 ]; then
    [ -d "$2" ] || die "$2: no such folder"
    text=$(absolute "$2")
  fi
  mkdir -p -- "$1"
  out=$(absolute "$1")
}

# stamp NAME: differs each time that stage is made, so later stages can tell what they came from.
stamp() { cat "$out/.stages/$1/done"; }

# stage NAME INPUT COMMAND...: make OUT/NAME with COMMAND, unless it is finished. INPUT identifies what it is made from.
# An outdated file is made again. An outdated folder may be days of work, so the user decides.
stage() {
  local name=$1 input=$2 path=$out/$1 record=$out/.stages/$1 began=$SECONDS
  shift 2
  local command=$* remedy="choose another OUT, or remove it and the folders made from it"
  command=${command//"$out"/OUT}

  if [ -d "$path" ]; then
    [ -e "$record/input" ] || die "$path was not made by a recipe: choose another OUT, or move it"
    [ "$(<"$record/input")" = "$input" ] || die "$path was made from other text or by another model: $remedy"
    if [ "$(<"$record/command")" != "$command" ]; then
      [ ! -e "$record/done" ] || die "$path was made with other settings ($(<"$record/command")): $remedy"
      say "$name: going on with other settings; it began as: $(<"$record/command")"
    fi
  fi
  if [ -e "$path" ] && [ -e "$record/done" ] && [ "$(cat "$record"/{input,command})" = "$input"$'\n'"$command" ]; then
    say "$name: already finished"
    return
  fi

  say "$name: starting"
  mkdir -p "$record"
  rm -f "$record/done"
  echo "$input" >"$record/input"
  echo "$command" >"$record/command"
  "$@"
  echo "$(date) $$" >"$record/done"
  say "$name: took $(clock $((SECONDS - began)))"
}

# Text

# part SPLIT URL SOURCE_FILE TARGET_FILE: two aligned files in an archive, or in a folder if URL ends in a slash.
part() { parts+=("$@"); }

# download URL: print the path of a whole local copy.
download() {
  local url=$1 file=${DOWNLOADS:-$out/downloads}/${1#*://}
  if [ ! -e "$file" ]; then
    [ -z "${MIRROR-}" ] || url=${MIRROR%/}/${url#*://}
    say "downloading $url"
    curl --fail --location --progress-bar --retry 3 --create-dirs --continue-at - --output "$file.part" "$url" || {
      [ $? -ne 33 ] || rm "$file.part" # This server cannot resume.
      die "could not download $url: run again, save it as $file, or give a TEXT folder"
    }
    mv "$file.part" "$file"
  fi
  echo "$file"
}

# unpack ARCHIVE FOLDER
unpack() {
  rm -rf "$2"
  mkdir "$2"
  case $1 in
    *.zip) unzip -q "$1" -d "$2" ;;
    *) tar -xzf "$1" -C "$2" ;;
  esac || die "could not unpack $1: if it is damaged, remove it and run again"
}

# plain FILE: its sentences, one to a line. awk adds a missing last line feed, which would join two corpora.
plain() {
  case $1 in
    *.sgm) LC_ALL=C sed -n 's|^[[:space:]]*<seg [^>]*>\(.*\)</seg>.*|\1|p' "$1" |
      LC_ALL=C sed "s/&quot;/\"/g; s/&apos;/'/g; s/&lt;/</g; s/&gt;/>/g; s/&amp;/\&/g" ;;
    *) gzip -dcf <"$1" | LC_ALL=C awk 1 ;;
  esac
}
count() { plain "$1" | awk 'END { print NR }'; }
require_aligned() {
  local a b
  a=$(count "$1") b=$(count "$2")
  [ "$a" = "$b" ] || die "$1 has $a lines, but $2 has $b"
}

# fetch [SPLIT URL SOURCE_FILE TARGET_FILE]...
fetch() {
  local scratch=$out/.unpacked archive source target
  rm -rf "$out/text"
  mkdir "$out/text"
  while [ $# -gt 0 ]; do
    if [[ $2 = */ ]]; then
      source=$(download "$2$3")
      target=$(download "$2$4")
    else
      archive=$(download "$2")
      unpack "$archive" "$scratch"
      source=$scratch/$3 target=$scratch/$4
      [[ -f $source && -f $target ]] || die "$archive does not hold $3 and $4"
    fi
    require_aligned "$source" "$target"
    plain "$source" >>"$out/text/$1.$src"
    plain "$target" >>"$out/text/$1.$tgt"
    shift 4
  done
  rm -rf "$scratch"
}

# text_file NAME: the path of TEXT/NAME, plain or gzipped.
text_file() {
  if [ -e "$text/$1" ]; then
    echo "$text/$1"
  elif [ -e "$text/$1.gz" ]; then
    echo "$text/$1.gz"
  else
    die "$text has no $1 or $1.gz"
  fi
}

# versions SET LANG: the paths of SET.LANG and of its further references, SET.LANG.1 and so on.
versions() {
  local file
  text_file "$1.$2"
  for file in "$text/$1.$2".[0-9]{,.gz}; do
    [ ! -e "$file" ] || echo "$file"
  done
}

# thin SET LINES FOLDER: put at most LINES evenly spaced lines of each file of SET into FOLDER.
thin() {
  local first files file total name
  first=$(text_file "$1.$src")
  files=$(versions "$1" "$src" && versions "$1" "$tgt")
  total=$(count "$first")
  if [ "$2" = all ] || [ "$total" -le "$2" ]; then
    while read -r file; do ln -sf "$file" "$3"; done <<<"$files"
    return
  fi
  say "$1: taking $2 of $total lines"
  while read -r file; do
    require_aligned "$first" "$file"
    name=${file##*/}
    plain "$file" | LC_ALL=C awk "int(NR * $2 / $total) > int((NR - 1) * $2 / $total)" >"$3/${name%.gz}"
  done <<<"$files"
}

# Fetch the text unless the user gave a folder, and cut it down to SIZE. The cut is quick, and the same each time.
get_text() {
  local set sample=$out/.sample
  if [ -z "$text" ]; then
    stage text download fetch "${parts[@]}"
    text=$out/text
  fi
  rm -rf "$sample"
  mkdir "$sample"
  thin train "$pairs" "$sample"
  for set in valid $tests; do thin "$set" "$held_out" "$sample"; done
  text=$sample
}

# binarize [flags for prepare]
binarize() {
  rm -rf "$out/data" # prepare cannot resume.
  laddernmt prepare -s "$src" -t "$tgt" --train "$text/train" --valid "$text/valid" --test "$text/test" \
    --out "$out/data" "$@"
}

# prepare [flags for prepare]
prepare() {
  local name file sums=''
  for name in {train,valid,test}.{"$src","$tgt"}; do
    file=$(text_file "$name")
    sums+="$(gzip -dcf <"$file" | cksum);"
  done
  stage data "$sums" binarize "$@"
}

# Models

# train NAME DATA ARCH [flags for train]
train() { stage "$1" "$(stamp "$2")" laddernmt train "$out/$2" --arch "$3" --out "$out/$1" "${@:4}"; }

# system NAME DATA ARCH MINUTES FLAGS: train and average. FLAGS is one string, quoted as on a command line.
system() {
  eval "train \"\$1\" \"\$2\" \"\$3\" ${4:+--minutes \"\$4\"} $size_flags ${TRAIN_FLAGS-} $5"
  stage "$1/checkpoint_average.pt" "$(stamp "$1")" laddernmt average "$out/$1"
}

# translate NAME MODEL SET FROM [flags for translate]: write OUT/NAME, from each line whole and unaltered.
translate() {
  local file
  file=$(text_file "$3.$4")
  stage "$1" "$(stamp "$2") $(cksum <"$file")" \
    laddernmt translate "$out/$2" -s "$4" --input "$file" --output "$out/$1" --no-split --no-protect "${@:5}"
}

# score NAME SET LANG [flags for score]: score OUT/NAME against every reference.
score() {
  local file command=(laddernmt score --hyp "$out/$1" "${@:4}")
  while read -r file; do command+=(--ref "$file"); done < <(versions "$2" "$3")
  "${command[@]}"
}

# Print results under a label, and keep them.
report() { sed "s|^|$1  |" | tee -a "$out/scores.txt"; }

# evaluate NAME [RIVAL [flags for score]]: translate each test set both ways, and score it.
# RIVAL is an evaluated system to test against; the flags are for that test.
evaluate() {
  local set pair from to began standard
  for set in $tests; do
    for pair in "$src-$tgt" "$tgt-$src"; do
      from=${pair%-*} to=${pair#*-}
      translate "$1.$set.$to" "$1/checkpoint_average.pt" "$set" "$from"
      began=$SECONDS standard=("$1.$set.$to" "$set" "$to" --lang "$to")
      score "${standard[@]}" | grep -E '^(BLEU|chrF|TER) ' | report "$1 $set $pair"
      score "${standard[@]}" "${paper_bleu[@]}" | grep '^BLEU' | report "$1 $set $pair, the paper's kind"
      if [ $# -gt 1 ]; then
        score "${standard[@]}" "${@:3}" --baseline "$out/$2.$set.$to" | sed -n '/^Paired/,$p' |
          report "$1 against $2 $set $pair"
      fi
      say "$1.$set.$to: scored in $(clock $((SECONDS - began)))"
    done
  done
}

# The four parallel systems export.
exports() { [[ $1 = *fullynat* || $1 = *lanmt* ]]; }

# export_model NAME MODEL: write OUT/NAME.int8.
export_model() { stage "$1.int8" "$(stamp "$2")" laddernmt export "$out/$2" --out "$out/$1.int8"; }

# evaluate_export NAME: export the average, and give its BLEU on test.
evaluate_export() {
  local pair from to
  export_model "$1" "$1/checkpoint_average.pt"
  for pair in "$src-$tgt" "$tgt-$src"; do
    from=${pair%-*} to=${pair#*-}
    translate "$1.int8.test.$to" "$1.int8" test "$from"
    score "$1.int8.test.$to" test "$to" --lang "$to" | grep '^BLEU' | report "$1.int8 test $pair"
  done
}

# Recipes

# begin OUT [TEXT]: read the arguments and the settings.
begin() {
  [[ ($# -eq 1 || $# -eq 2) && $1 != -* ]] || usage
  [[ $# -eq 2 || ${#parts[@]} -gt 0 ]] || die "this corpus cannot be downloaded: give a TEXT folder after OUT"
  size=${SIZE:-$size} tests=${TESTS:-test} held_out=all size_flags='' merges='' beam=''
  case $size in
    full) pairs=all merges=$full_merges ;;
    tiny) pairs=30000 ;;
    smoke)
      pairs=200 held_out=20 beam=1 # An untrained teacher writes on to the length limit.
      size_flags="--embed-dim 32 --ffn-dim 64 --attention-heads 2 --attention-head-dim 16"
      size_flags+=" --encoder-layers 1 --decoder-layers 1 --max-update 4 --distributed-world-size 1" ;;
    *) die "SIZE must be full, tiny or smoke, not $size" ;;
  esac
  pairs=${PAIRS:-$pairs} merges=${BPE_MERGES:-$merges}
  [[ $pairs =~ ^(all|[1-9][0-9]*)$ ]] || die "PAIRS must be a positive number or all, not $pairs"
  [[ " $tests " = *" test "* ]] || tests="test $tests"
  open_folders "$@"
}

# sized ARCH: the preset itself at full size, and otherwise its tiny form.
sized() {
  local model=${1%_wmt_*}
  if [ "$size" = full ]; then echo "$1"; else echo "${model%_nist_*}_tiny"; fi
}

# A misspelt student should not wait for its teacher.
require_archs() {
  local arch known
  known=$(laddernmt train --help)
  for arch in "$@"; do
    grep -qwF -- "$arch" <<<"$known" || die "$arch is no architecture: laddernmt train --help lists them"
  done
}

get_data() {
  get_text
  prepare ${merges:+--bpe-merges "$merges"}
  : >"$out/scores.txt"
}

finish() { say "all done in $(clock $SECONDS); the scores are also in $out/scores.txt"; }

# ladder_recipe TEACHER STUDENT: the first paper's pipeline, given its full-size architectures.
ladder_recipe() {
  local teacher=${TEACHER:-$(sized "$1")} student=${STUDENT:-$(sized "$2")} rival=''
  require_archs "$teacher" "$student"
  [[ ${CONTROL:=0} = [01] ]] || die "CONTROL must be 0 or 1, not $CONTROL"
  case $student in
    *lanmt*) paper_bleu=(--lowercase) ;; # Table 1.
    *) paper_bleu=(--tokenize moses) ;;  # Table 2.
  esac

  get_data
  system teacher data "$teacher" "${TEACHER_MINUTES-}" "${TEACHER_FLAGS-}"
  evaluate teacher
  stage distilled "$(stamp teacher/checkpoint_average.pt)" \
    laddernmt distill "$out/data" --teacher "$out/teacher/checkpoint_average.pt" --out "$out/distilled" \
    ${beam:+--beam "$beam"}
  # Students are named by architecture, so that several can share a teacher.
  if [ "$CONTROL" = 1 ]; then
    rival=$student.raw
    system "$rival" data "$student" "${STUDENT_MINUTES-}" "${STUDENT_FLAGS-}"
    evaluate "$rival"
  fi
  system "$student" distilled "$student" "${STUDENT_MINUTES-}" "${STUDENT_FLAGS-}"
  evaluate "$student" ${rival:+"$rival"}
  if exports "$student" && [[ ${STUDENT_FLAGS-} != *--layer-prediction* ]]; then evaluate_export "$student"; fi
  finish
}

# capsule_recipe BASELINE CAPSULE FLAG...: the second paper's pipeline. The flags make `score` give its kind of BLEU.
capsule_recipe() {
  local baseline=${BASELINE:-$(sized "$1")} capsule=${CAPSULE:-$(sized "$2")}
  require_archs "$baseline" "$capsule"
  paper_bleu=("${@:3}")

  get_data
  system baseline data "$baseline" "${BASELINE_MINUTES-}" "${BASELINE_FLAGS-}"
  evaluate baseline
  system capsule data "$capsule" "${CAPSULE_MINUTES-}" "${CAPSULE_FLAGS-}"
  evaluate capsule baseline "${paper_bleu[@]}"
  finish
}

# Both papers use this corpus.
wmt14_en_de_parts() {
  local site=https://www.statmt.org
  part train $site/wmt13/training-parallel-europarl-v7.tgz training/europarl-v7.de-en.{en,de}
  part train $site/wmt13/training-parallel-commoncrawl.tgz commoncrawl.de-en.{en,de}
  part train $site/wmt14/training-parallel-nc-v9.tgz training/news-commentary-v9.de-en.{en,de}
  part valid $site/wmt13/test.tgz test/newstest2013-src.{en,de}.sgm
  part test $site/wmt14/test-full.tgz test-full/newstest2014-deen-{src.en,ref.de}.sgm
}
