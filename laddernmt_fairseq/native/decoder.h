// The CTC head of `nn/heads/ctc_head.py`, from the encoder's states to each slot's candidates.
#pragma once

#include "latent.h"

namespace ladder {

// Returns each sentence's lattice, with the words whose logits are within `margin` of their slot's best.
// `latents` has one for each sentence, or is empty if the model has none.
std::vector<Lattice> decode(const Machine& machine, const Model& model, const Encoded& source,
                            const std::vector<Buffer<float>>& latents, float margin);

}  // namespace ladder
