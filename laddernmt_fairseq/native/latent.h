// The encoder, and the latent's mean under the prior and under both posteriors of `nn/posteriors.py`.
#pragma once

#include "transformer.h"

namespace ladder {

// A batch of sentences, with the encoder's output in int8 and in fp32.
struct Encoded {
  const Tokens* sentences;
  Memory memory;
  Buffer<float> states;
};

// Each sentence's latent. In a model without one, they have no rows.
using Latents = std::vector<Buffer<float>>;

Encoded encode(const ExecutionContext& context, const Model& model, const Tokens* sentences, int count);

// These return a row for each of the latent's slots. The model must have a latent.
Buffer<float> prior_mean(const ExecutionContext& context, const Model& model, const Encoded& source, int sentence);
// The `draft` ends in EOS. A ladder reads it with the encoder of the `reverse` direction.
Buffer<float> posterior_mean(const ExecutionContext& context, const Model& model, const Model* reverse,
                             const Encoded& source, int sentence, const Tokens& draft);

// Stretches one sentence's latent to the rows of `x`, projects it to the model's width, and adds it to them.
void add_latent(const ExecutionContext& context, const Model& model, FloatRows latent, FloatRows x);

}  // namespace ladder
