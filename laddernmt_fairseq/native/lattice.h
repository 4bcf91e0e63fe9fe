// The decoder's output: at each slot, the logits of the blank and of a few likely words.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace ladder {

// The control symbols of `subwords/symbols.py`.
constexpr int32_t kBlank = 0, kPad = 1, kEos = 2, kFirstWord = 4;

constexpr int kMaxCandidates = 8;
// The search tries a word only if its logit is this close to the slot's best, which is 1/100 of that probability.
constexpr float kCandidateMargin = 4.6f;
constexpr float kNoLogit = -std::numeric_limits<float>::infinity();

using Tokens = std::vector<int32_t>;

struct Candidate {
  int32_t word;
  float logit;

  // Ties go to the commoner word, so the order in which words are offered does not matter.
  bool beats(const Candidate& other) const { return logit != other.logit ? logit > other.logit : word < other.word; }
};

struct Slot {
  float blank = kNoLogit;
  int count = 0;
  Candidate words[kMaxCandidates];  // The best comes first.

  float best_word_logit() const { return count ? words[0].logit : kNoLogit; }

  // Returns the least logit that a candidate needs. The best word always stays, as a blank penalty may favour it.
  float threshold(float best_word, float margin) const {
    float least = std::min(best_word, std::max(best_word, blank) - margin);
    return count == kMaxCandidates ? std::max(least, words[count - 1].logit) : least;
  }

  // Inserts the candidate by its rank, if it is among the best.
  void offer(Candidate candidate) {
    if (count == kMaxCandidates && !candidate.beats(words[count - 1])) return;
    int place = count < kMaxCandidates ? count++ : count - 1;
    for (; place > 0 && candidate.beats(words[place - 1]); --place) words[place] = words[place - 1];
    words[place] = candidate;
  }

  // Drops the candidates that are more than `margin` below the slot's best symbol.
  void trim(float margin) {
    while (count > 1 && words[count - 1].logit < threshold(words[0].logit, margin)) --count;
  }
};

struct Lattice {
  std::vector<Slot> slots;
};

}  // namespace ladder
