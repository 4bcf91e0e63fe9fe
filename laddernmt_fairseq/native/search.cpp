#include "search.h"

#include <algorithm>
#include <cmath>

namespace ladder {
namespace {

constexpr int kMaxBeam = 1024;

Hypothesis best_path(const Lattice& lattice, float blank_penalty) {
  Hypothesis best;
  int32_t last = kBlank;
  for (const Slot& slot : lattice.slots) {
    bool is_word = slot.count && slot.words[0].logit > slot.blank - blank_penalty;
    int32_t symbol = is_word ? slot.words[0].word : kBlank;
    if (is_word && symbol != last) best.words.push_back(symbol);
    best.score += is_word ? slot.words[0].logit : slot.blank - blank_penalty;
    last = symbol;
  }
  return best;
}

// A prefix of the output. Its weights are probabilities, rescaled at each slot, which is quicker than adding logs.
struct Prefix {
  double in_blank = 0, in_word = 0;  // The weights of its paths that end in a blank, and in its last word.
  double last_factor = 1;            // That word's factor from the language model and the length bonus.
  uint64_t id = 0, parent_id = 0;    // Hashes of its words, and of all but the last.
  int32_t last = kBlank;
  int node = -1;  // Its place among the `Node`s.
  LanguageModel::Context context;

  double weight() const { return in_blank + in_word; }
  // Returns the weight of the paths that `word` can extend. In the others it would merge with the last word.
  double weight_before(int32_t word) const { return word == last ? in_blank : weight(); }
};

struct Node {
  int parent;
  int32_t word;
};

class PrefixSearch {
 public:
  explicit PrefixSearch(const Search& search) : search_(search), largest_factor_(std::exp(search.length_bonus)) {
    Prefix empty;
    empty.in_blank = 1;
    if (search.lm) empty.context = search.lm->sentence_start();
    beam_.reserve(search.beam + 1);
    next_.reserve(search.beam + 1);
    beam_.push_back(empty);
  }

  void advance(const Slot& slot) {
    float blank = slot.blank - search_.blank_penalty, top = std::max(blank, slot.best_word_logit());
    double weights[kMaxCandidates];
    for (int rank = 0; rank < slot.count; ++rank) weights[rank] = std::exp(slot.words[rank].logit - top);
    next_.clear();
    continue_prefixes(slot, std::exp(blank - top), weights);
    extend_prefixes(slot, weights);
    // Only the numbers of a malformed file can empty the beam.
    if (next_.empty()) return;
    double best = next_[0].weight();
    while (next_.size() > 1 && next_.back().weight() <= search_.floor * best) next_.pop_back();
    for (Prefix& prefix : next_) {
      prefix.in_blank /= best;
      prefix.in_word /= best;
    }
    log_scale_ += top + std::log(best);
    beam_.swap(next_);
  }

  Hypothesis finish() {
    const Prefix* best = nullptr;
    double best_weight = 0;
    for (const Prefix& prefix : beam_) {
      LanguageModel::Context ignored;
      double weight = prefix.weight() * std::exp(weighted_lm_score(prefix, kEos, ignored));
      if (!best || weight > best_weight) best = &prefix, best_weight = weight;
    }
    Hypothesis found{{}, log_scale_ + std::log(best_weight)};
    for (int node = best->node; node >= 0; node = nodes_[node].parent) found.words.push_back(nodes_[node].word);
    std::reverse(found.words.begin(), found.words.end());
    return found;
  }

 private:
  // Keeps each prefix, through a blank or a repeat of its last word. Its parent may also write that word now.
  void continue_prefixes(const Slot& slot, double blank, const double* weights) {
    extended_.assign(beam_.size(), 0);
    for (const Prefix& prefix : beam_) {
      Prefix same = prefix;
      same.in_blank = prefix.weight() * blank;
      same.in_word = 0;
      for (int rank = 0; rank < slot.count; ++rank) {
        if (slot.words[rank].word != prefix.last) continue;
        same.in_word = prefix.in_word * weights[rank];
        for (std::size_t parent = 0; parent < beam_.size(); ++parent) {
          if (beam_[parent].id != prefix.parent_id) continue;
          same.in_word += beam_[parent].weight_before(prefix.last) * weights[rank] * prefix.last_factor;
          extended_[parent] |= 1 << rank;
        }
      }
      if (same.weight() > least_weight()) keep(same);
    }
  }

  // Extends each prefix by each word, unless the beam already holds the result.
  void extend_prefixes(const Slot& slot, const double* weights) {
    auto for_each_extension = [&](auto step) {
      for (std::size_t number = 0; number < beam_.size(); ++number) {
        const Prefix& prefix = beam_[number];
        for (int rank = 0; rank < slot.count; ++rank) {
          if (prefix.weight() * weights[rank] * largest_factor_ <= least_weight()) break;
          if (!(extended_[number] >> rank & 1)) step(prefix, slot.words[rank].word, weights[rank]);
        }
      }
    };
    if (search_.lm) {
      for_each_extension(
          [&](const Prefix& prefix, int32_t word, double) { search_.lm->prefetch(prefix.context, word); });
    }
    for_each_extension([&](const Prefix& prefix, int32_t word, double weight) { extend(prefix, word, weight); });
  }

  void extend(const Prefix& prefix, int32_t word, double weight) {
    Prefix longer;
    longer.last_factor = std::exp(weighted_lm_score(prefix, word, longer.context) + search_.length_bonus);
    longer.in_word = prefix.weight_before(word) * weight * longer.last_factor;
    if (!(longer.in_word > least_weight())) return;
    uint64_t mixed = (prefix.id + uint32_t(word)) * 0x9E3779B97F4A7C15;
    longer.id = mixed ^ mixed >> 29;
    longer.parent_id = prefix.id;
    longer.last = word;
    longer.node = int(nodes_.size());
    nodes_.push_back({prefix.node, word});
    keep(longer);
  }

  float weighted_lm_score(const Prefix& prefix, int32_t word, LanguageModel::Context& next) const {
    return search_.lm ? search_.lm_weight * search_.lm->score(prefix.context, word, next) : 0;
  }

  // Returns the weight that a prefix must exceed to enter the next beam.
  double least_weight() const {
    if (next_.empty()) return 0;
    return std::max(search_.floor * next_[0].weight(), int(next_.size()) < search_.beam ? 0 : next_.back().weight());
  }

  // Inserts into the next beam, which is sorted by falling weight.
  void keep(const Prefix& prefix) {
    if (int(next_.size()) < search_.beam) next_.push_back(prefix);
    std::size_t place = next_.size() - 1;
    for (; place > 0 && next_[place - 1].weight() < prefix.weight(); --place) next_[place] = next_[place - 1];
    next_[place] = prefix;
  }

  const Search& search_;
  const double largest_factor_;
  std::vector<Prefix> beam_, next_;
  std::vector<uint8_t> extended_;  // For each prefix, a bit for each word whose extension is already in the beam.
  std::vector<Node> nodes_;
  double log_scale_ = 0;
};

}  // namespace

void Search::check() const {
  require(0 <= beam && beam <= kMaxBeam, "the beam must be at most 1024");
  require(0 <= lm_weight && lm_weight <= 2, "the language model's weight must be between 0 and 2");
  require(std::abs(length_bonus) <= 20, "the length bonus must be between -20 and 20");
  require(0.5f <= length_scale && length_scale <= 2, "the length scale must be between 0.5 and 2");
}

Hypothesis find_best(const Lattice& lattice, const Search& search) {
  if (!search.beam) return best_path(lattice, search.blank_penalty);
  PrefixSearch prefixes(search);
  for (const Slot& slot : lattice.slots) prefixes.advance(slot);
  return prefixes.finish();
}

}  // namespace ladder
