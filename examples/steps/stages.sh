# shellcheck shell=bash
# Messages, and the record in OUT/.stages that lets a recipe resume.

say() { echo "[${0##*/}] $*" >&2; }
die() { say "error: $*" && exit 1; }
clock() { printf '%d:%02d:%02d' $(($1 / 3600)) $(($1 / 60 % 60)) $(($1 % 60)); }

# stamp NAME: print a text that changes each time that stage is made, so later stages can tell what they came from.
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

finish() { say "all done in $(clock $SECONDS); the scores are also in $out/scores.txt"; }
