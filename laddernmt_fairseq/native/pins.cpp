#include "pins.h"

#include <cstdlib>

#include "tensors.h"

namespace ladder {
namespace {

// In logits for each slot between a word and its source token. It decides where the model writes a word twice.
constexpr float kDistanceCost = 0.1f;

Slot only(int32_t word) {
  Slot slot;
  slot.offer({word, 0});
  return slot;
}

// Takes a word out of a slot, and returns how far it was below the slot's best. A slot that it led becomes a blank.
float withdraw(Slot& slot, int32_t word) {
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
  std::vector<std::pair<int, int32_t>> unoffered;
  for (auto [word, place] : pins) {
    int home = place * upsample + upsample / 2, best = -1;
    float best_worth = kNoLogit;
    for (int slot = 0; slot < int(slots.size()); ++slot) {
      float worth = withdraw(slots[slot], word) - kDistanceCost * std::abs(slot - home);
      if (worth > best_worth) best = slot, best_worth = worth;
    }
    if (best < 0) {
      unoffered.emplace_back(home, word);
    } else {
      slots[best] = only(word);
    }
  }
  std::sort(unoffered.rbegin(), unoffered.rend());
  for (auto [home, word] : unoffered) slots.insert(slots.begin() + home, only(word));
}

}  // namespace ladder
