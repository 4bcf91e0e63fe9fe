// The length head of `nn/heads/length_head.py`, which predicts how many slots the decoder gets.
//
// Its output is the best symbol of each slot, with repeats merged and control symbols dropped. That is CTC's best
// path if EOS counts as a blank, so both heads share the decoder, the output layer and the greedy search.
#pragma once

#include "latent.h"

namespace ladder {

// Predicts each sentence's length, multiplies it by `length_scale`, and returns the decoder's input of that length.
Sequences length_head_input(const ExecutionContext& context, const Model& model, const Encoded& source,
                            const Latents& latents, float length_scale);

}  // namespace ladder
