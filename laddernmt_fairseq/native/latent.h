// The encoder, and the latent's mean under the prior and under both posteriors of `nn/posteriors.py`.
#pragma once

#include "transformer.h"

namespace ladder {

struct Encoded {
  const Tokens* sentences;
  Memory memory;
  Buffer<float> states;
};

Encoded encode(const Machine& machine, const Model& model, const Tokens* sentences, int count);

// These return a row for each of the latent's slots. The model must have a latent.
Buffer<float> prior_mean(const Machine& machine, const Model& model, const Encoded& source, int sentence);
// The `draft` ends in EOS. A ladder reads it with the encoder of the `reverse` direction.
Buffer<float> posterior_mean(const Machine& machine, const Model& model, const Model* reverse, const Encoded& source,
                             int sentence, const Tokens& draft);

Buffer<float> transform_length(const Machine& machine, FloatRows x, int length, float spread);

}  // namespace ladder
