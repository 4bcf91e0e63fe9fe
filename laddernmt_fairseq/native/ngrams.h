// A back-off n-gram model over subword ids. `decoding/ngrams.py` estimates it, and describes its tables.
#pragma once

#include <cstdint>

#include "lattice.h"
#include "tensors.h"

namespace ladder {

class LanguageModel {
 public:
  static constexpr int kMaxOrder = 4;

  // The longest n-gram of the last words that the model holds, with the back-off weight of each of its suffixes.
  struct Context {
    uint64_t words = 0;
    int length = 0;
    float backoffs[kMaxOrder] = {};
  };

  explicit LanguageModel(const Tensors& file);

  int vocabulary_size() const { return vocabulary_size_; }
  Context sentence_start() const { return {kPad, 1, {unigrams_[kPad].backoff}}; }

  // Returns ln P(word | context), and the context after the word.
  float score(const Context& context, int32_t word, Context& next) const;

  // Prefetches what `score` will read, so that the cache misses of several words overlap.
  void prefetch(const Context& context, int32_t word) const {
    for (int length = 1; length <= context.length; ++length) {
      const Entry* first = home(hash(context, length, word));
      __builtin_prefetch(first);
      __builtin_prefetch(first + kUsualProbe);
    }
    asm volatile("");  // Without this, GCC drops a function that only prefetches.
  }

 private:
  static constexpr int kUsualProbe = 3;

  struct Weights {
    float log_probability, backoff;
  };
  struct Entry {
    uint64_t hash;
    Weights weights;
  };

  // The multiplier is odd, so different n-grams have different hashes.
  uint64_t hash(const Context& context, int length, int32_t word) const {
    uint64_t last_words = context.words & ((uint64_t{1} << length * word_bits_) - 1);
    return (last_words << word_bits_ | uint32_t(word)) * 0x9E3779B97F4A7C15;
  }
  const Entry* home(uint64_t hash) const { return table_ + ((hash >> 32) * homes_ >> 32); }
  const Weights* find(uint64_t hash) const;

  int order_, word_bits_, vocabulary_size_, longest_probe_;
  uint64_t homes_;
  const Weights* unigrams_;
  const Entry* table_;
};

}  // namespace ladder
