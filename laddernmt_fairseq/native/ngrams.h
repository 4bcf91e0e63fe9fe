// A back-off n-gram model over subword ids. `decoding/ngrams.py` estimates it.
#pragma once

#include <cstdint>

#include "lattice.h"
#include "ngram_tables.h"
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
      is_packed_ ? packed_.prefetch(key(context, length, word)) : sorted_.prefetch(key(context, length, word));
    }
    asm volatile("");  // Without this, GCC drops a function that only prefetches.
  }

 private:
  // Returns the key of the n-gram that has the last `length` words of the context, and then `word`.
  uint64_t key(const Context& context, int length, int32_t word) const {
    uint64_t last_words = context.words & ((uint64_t{1} << length * word_bits_) - 1);
    return last_words << word_bits_ | uint32_t(word);
  }

  int order_, word_bits_, vocabulary_size_;
  const NgramWeights* unigrams_;
  bool is_packed_;
  PackedTable packed_;
  SortedTable sorted_;
};

}  // namespace ladder
