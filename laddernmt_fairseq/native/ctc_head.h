// The CTC head of `nn/heads/ctc_head.py`, which gives the decoder a fixed number of slots for each source token.
#pragma once

#include "latent.h"

namespace ladder {

// Returns the decoder's input: copies of the encoder's states, with the positions and the latent added.
Sequences ctc_head_input(const ExecutionContext& context, const Model& model, const Encoded& source,
                         const Latents& latents);

}  // namespace ladder
