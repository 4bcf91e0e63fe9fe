#include "ngrams.h"

namespace ladder {

LanguageModel::LanguageModel(const Tensors& file) : order_(file.number("order", 2, kMaxOrder)) {
  word_bits_ = file.number("word_bits", 3, std::min(30, 64 / order_));
  Tensor<float> unigrams = file.matrix<float>("unigrams", Tensors::kAny, 2);
  vocabulary_size_ = unigrams.rows;
  Tensors::check(kFirstWord < vocabulary_size_ && vocabulary_size_ <= 1 << word_bits_, "unigrams",
                 "has the wrong shape");
  unigrams_ = reinterpret_cast<const NgramWeights*>(unigrams.data);
  is_packed_ = file.has("buckets");
  if (is_packed_) {
    packed_ = PackedTable(file);
  } else {
    sorted_ = SortedTable(file);
  }
}

float LanguageModel::score(const Context& context, int32_t word, Context& next) const {
  float log_probability = unigrams_[word].log_probability;
  next.backoffs[0] = unigrams_[word].backoff;
  // The model holds every suffix of its n-grams, so the first miss ends the look-up.
  int matched = 0;
  while (matched < context.length) {
    uint64_t ngram = key(context, matched + 1, word);
    NgramWeights found;
    if (!(is_packed_ ? packed_.find(ngram, found) : sorted_.find(ngram, found))) break;
    log_probability = found.log_probability;
    next.backoffs[++matched] = found.backoff;
  }
  for (int length = matched; length < context.length; ++length) log_probability += context.backoffs[length];
  next.words = context.words << word_bits_ | uint32_t(word);
  next.length = std::min(matched + 1, order_ - 1);
  return log_probability;
}

}  // namespace ladder
