// A constraint on the search: words that the output must hold exactly once.
#pragma once

#include <utility>

#include "lattice.h"

namespace ladder {

// Different words, each with the place of the source token that it translates.
using Pins = std::vector<std::pair<int32_t, int>>;

void check_pins(const Pins& pins, int source_length, int vocabulary_size);

// Changes the lattice so that every path through it writes each of the words once. A word gets the slot that likes it
// best, and leaves all others. If none offers it, it gets a new slot among the `upsample` of its source token.
void pin_words(Lattice& lattice, const Pins& pins, int upsample);

}  // namespace ladder
