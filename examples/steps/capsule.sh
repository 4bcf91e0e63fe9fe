# shellcheck shell=bash
# Dual Past and Future: train a plain Transformer and one with capsules, and test the difference.
# `stage` skips a finished command, and `with_flags_of` adds the user's flags. Without them, each line runs as it is.

# capsule_recipe BASELINE CAPSULE FLAG...: run the pipeline. The flags make `score` give the paper's kind of BLEU.
capsule_recipe() {
  local baseline=${BASELINE:-$(sized "$1")} capsule=${CAPSULE:-$(sized "$2")}
  require_archs "$baseline" "$capsule"
  require_flags BASELINE CAPSULE
  paper_bleu=("${@:3}")

  get_data

  with_flags_of BASELINE stage baseline "$(stamp data)" \
    laddernmt train "$out/data" --arch "$baseline" --out "$out/baseline"
  average baseline
  evaluate baseline
  score_as_paper baseline

  with_flags_of CAPSULE stage capsule "$(stamp data)" \
    laddernmt train "$out/data" --arch "$capsule" --out "$out/capsule"
  average capsule
  evaluate capsule baseline "${paper_bleu[@]}"
  score_as_paper capsule
  finish
}
