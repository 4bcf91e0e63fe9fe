#include "pins.h"

#include <cstdlib>

#include "tensors.h"

namespace ladder {
namespace {

// The penalty, in logits, for each slot between a word and its source token. It breaks ties between two slots.
constexpr float kDistanceCost = 0.1f;

Slot slot_with_only(int32_t word) {
  Slot slot;
  slot.offer({word, 0});
  return slot;
}

// Removes a word from a slot, and returns its logit less the slot's best. If it was the best word, a blank replaces it.
float remove_word(Slot& slot, int32_t word) {
  Candidate *end = slot.words + slot.count, *found = slot.words;
  while (found != end && found->word != word) ++found;
  if (found == end) return kNoLogit;
  float top = std::max(slot.blank, slot.best_word_logit()), below = found->logit - top;
  if (found == slot.words) {
    slot.blank = top;
    slot.count = 0;
  } else {
    std::copy(found + 1, end, found);
    --slot.count;
  }
  return below;
}

}  // namespace

void check_pins(const Pins& pins, int source_length, int vocabulary_size) {
  for (auto [word, place] : pins) {
    require(kFirstWord <= word && word < vocabulary_size, "a pinned word is not in the vocabulary");
    require(0 <= place && place < source_length, "a pin is outside its sentence");
  }
}

void pin_words(Lattice& lattice, const Pins& pins, int upsample) {
  std::vector<Slot>& slots = lattice.slots;
  std::vector<std::pair<int, int32_t>> missing;
  for (auto [word, place] : pins) {
    int aligned = place * upsample + upsample / 2, best = -1;
    float best_score = kNoLogit;
    for (int slot = 0; slot < int(slots.size()); ++slot) {
      float score = remove_word(slots[slot], word) - kDistanceCost * std::abs(slot - aligned);
      if (score > best_score) best = slot, best_score = score;
    }
    if (best < 0) {
      missing.emplace_back(aligned, word);
    } else {
      slots[best] = slot_with_only(word);
    }
  }
  std::sort(missing.rbegin(), missing.rend());
  for (auto [aligned, word] : missing) slots.insert(slots.begin() + aligned, slot_with_only(word));
}

}  // namespace ladder
