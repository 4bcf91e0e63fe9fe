// Finds a translation in a lattice: CTC's best path, or a prefix beam search with a language model.
#pragma once

#include "lattice.h"
#include "ngrams.h"

namespace ladder {

struct Search {
  int beam = 0;  // 0 takes the best path.
  float blank_penalty = 0;
  // The beam search maximises ln P_ctc + lm_weight · ln P_lm + length_bonus · words.
  const LanguageModel* lm = nullptr;
  float lm_weight = 0, length_bonus = 0;
  // It prunes a prefix whose probability is at most this share of the best one's.
  float floor = 1e-2f;
  // A length head multiplies its predicted length by this.
  float length_scale = 1;

  void check() const;
  // Returns how far below its slot's best logit a word may still matter.
  float margin() const { return beam ? kCandidateMargin + std::max(blank_penalty, 0.f) : 0; }
};

struct Hypothesis {
  Tokens words;
  double score = 0;  // What the search maximises, if the logits are log-probabilities.
};

// The lattice's words must be in the language model's vocabulary.
Hypothesis find_best(const Lattice& lattice, const Search& search);

}  // namespace ladder
