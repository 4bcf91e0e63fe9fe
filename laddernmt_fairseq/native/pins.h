// A constraint on the search: words that the output must hold exactly once.
#pragma once

#include <utility>

#include "lattice.h"

namespace ladder {

// Distinct words, each with the position of the source token that it translates.
using Pins = std::vector<std::pair<int32_t, int>>;

void check_pins(const Pins& pins, int source_length, int vocabulary_size);

// Changes the lattice so that every path through it writes each of the words once. A word stays only in the slot where
// it is most probable. If it is a candidate nowhere, it gets a new slot among the `upsample` slots of its source token.
void pin_words(Lattice& lattice, const Pins& pins, int upsample);

}  // namespace ladder
