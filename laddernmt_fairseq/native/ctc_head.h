// The CTC head of `nn/heads/ctc_head.py`, which gives the decoder a fixed number of slots for each source token.
#pragma once

#include "latent.h"

namespace ladder {

// Returns the decoder's input: the positions, the latent and, unless each layer copies them, the encoder's states.
Sequences ctc_head_input(const ExecutionContext& context, const Model& model, const Encoded& source,
                         const Latents& latents);

}  // namespace ladder
