# shellcheck shell=bash
# Downloading a corpus, and cutting it down to SIZE.

# part SPLIT URL SOURCE_FILE TARGET_FILE: add two aligned files from an archive, or from a folder if URL ends in /.
part() { parts+=("$@"); }

# Add the parts of WMT14 English-German, which both papers use.
wmt14_en_de_parts() {
  local site=https://www.statmt.org
  part train $site/wmt13/training-parallel-europarl-v7.tgz training/europarl-v7.de-en.{en,de}
  part train $site/wmt13/training-parallel-commoncrawl.tgz commoncrawl.de-en.{en,de}
  part train $site/wmt14/training-parallel-nc-v9.tgz training/news-commentary-v9.de-en.{en,de}
  part valid $site/wmt13/test.tgz test/newstest2013-src.{en,de}.sgm
  part test $site/wmt14/test-full.tgz test-full/newstest2014-deen-{src.en,ref.de}.sgm
}

# Make OUT/data: fetch the text unless the user gave a folder, cut it down to SIZE, and prepare it.
get_data() {
  local set sample=$out/.sample
  if [ -z "$text" ]; then
    stage text download fetch "${parts[@]}"
    text=$out/text
  fi
  # The sample is the same each time, so it needs no stage.
  rm -rf "$sample"
  mkdir "$sample"
  sample_set train "$pairs" "$sample"
  for set in valid $tests; do sample_set "$set" "$held_out" "$sample"; done
  text=$sample
  prepare ${merges:+--bpe-merges "$merges"}
  : >"$out/scores.txt"
}

# fetch [SPLIT URL SOURCE_FILE TARGET_FILE]...: download the parts, and join them in OUT/text.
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
    copy_text append "$source" "$target" "$out/text/$1.$src" "$out/text/$1.$tgt"
    shift 4
  done
  rm -rf "$scratch"
}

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

# text_file NAME: print the path of TEXT/NAME, plain or gzipped.
text_file() {
  if [ -e "$text/$1" ]; then
    echo "$text/$1"
  elif [ -e "$text/$1.gz" ]; then
    echo "$text/$1.gz"
  else
    die "$text has no $1 or $1.gz"
  fi
}

# versions SET LANG: print the paths of SET.LANG and of its further references, SET.LANG.1 and so on.
versions() {
  local file
  text_file "$1.$2"
  for file in "$text/$1.$2".[0-9]{,.gz}; do
    [ ! -e "$file" ] || echo "$file"
  done
}

# sample_set SET LINES FOLDER: put at most LINES evenly spaced lines of each file of SET into FOLDER.
sample_set() {
  local files file paths=()
  files=$(versions "$1" "$src" && versions "$1" "$tgt") || exit
  while read -r file; do paths+=("$file"); done <<<"$files"
  copy_text sample "$2" "$3" "${paths[@]}"
}

# copy_text ARGUMENT...: run copy_text.py with the Python that has laddernmt, which need not be the first on the PATH.
copy_text() {
  local python
  python=$(dirname "$(readlink -f "$(command -v laddernmt)")")/python
  [ -x "$python" ] || python=python3
  "$python" "$examples/steps/copy_text.py" "$@"
}
