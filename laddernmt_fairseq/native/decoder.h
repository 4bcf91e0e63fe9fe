// The decoder and the output layer, from a head's input to each slot's candidates.
#pragma once

#include "latent.h"

namespace ladder {

// Returns each sentence's lattice, with the words whose logits are within `margin` of their slot's best.
std::vector<Lattice> decode(const ExecutionContext& context, const Model& model, Encoded& source, Sequences input,
                            float margin);

}  // namespace ladder
