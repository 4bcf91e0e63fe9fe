# shellcheck shell=bash
# The arguments and variables of docs/recipes.md.

usage() { sed -n '2,/^[^#]/s/^# //p' "$0" >&2 && exit 2; }
absolute() { (CDPATH='' cd -- "$1" && pwd); }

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

# open_folders OUT [TEXT]: set $out and $text.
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

# sized ARCH: print the preset itself at full size, and otherwise its tiny form.
sized() {
  local model=${1/_wmt_en_??/}
  if [ "$size" = full ]; then echo "$1"; else echo "${model%_nist_*}_tiny"; fi
}

# require_archs ARCH...: refuse a misspelt architecture now, and not after the teacher has trained.
require_archs() {
  local arch known
  known=$(laddernmt train --help)
  for arch in "$@"; do
    grep -qwF -- "$arch" <<<"$known" || die "$arch is no architecture: laddernmt train --help lists them"
  done
}

# flags_of MODEL: print the training flags that the settings give MODEL, such as TEACHER. Each ends in a null byte.
flags_of() {
  local minutes=$1_MINUTES own=$1_FLAGS defaults=$1_DEFAULTS flags
  [ -z "${!minutes-}" ] || printf '%s\0' --minutes "${!minutes}"
  flags="$size_flags ${!defaults-} ${TRAIN_FLAGS-} ${!own-}"
  # xargs splits words and removes quotes as a shell does, but runs nothing that they hold.
  [[ $flags != *[![:space:]]* ]] || xargs printf '%s\0' <<<"$flags"
}

# require_flags MODEL...: refuse an unclosed quote before any stage starts.
require_flags() {
  local model
  for model in "$@"; do
    flags_of "$model" >/dev/null || die "TRAIN_FLAGS or ${model}_FLAGS has an unclosed quote"
  done
}

# with_flags_of MODEL COMMAND...: run COMMAND with those flags at its end.
# `laddernmt train` takes each of its own flags only once, so a later one replaces the earlier.
with_flags_of() {
  local word name place words=("${@:2}")
  while IFS= read -r -d '' word; do
    [[ $word != \~/* ]] || word=$HOME/${word#*/}
    [ "$word" != -a ] || word=--arch
    name=${word%%=*}
    if [[ $name =~ ^--(arch|minutes|precision|user-dir)$ ]]; then
      for place in "${!words[@]}"; do
        case ${words[place]-} in
          "$name") unset 'words[place]' 'words[place+1]' ;;
          "$name"=*) unset 'words[place]' ;;
        esac
      done
    fi
    words+=("$word")
  done < <(flags_of "$1")
  "${words[@]}"
}
