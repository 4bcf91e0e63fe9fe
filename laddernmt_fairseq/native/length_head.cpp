#include "length_head.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ladder {
namespace {

Buffer<float> mean_row(const Kernels& kernels, FloatRows x) {
  Buffer<float> mean(1, x.width);
  std::fill_n(mean[0], x.width, 0.f);
  for (int row = 0; row < x.count; ++row) kernels.add(mean[0], x[row], x.width, mean[0]);
  for (int column = 0; column < x.width; ++column) mean[0][column] /= float(x.count);
  return mean;
}

int predict_length(const ExecutionContext& context, const Model& model, FloatRows states, FloatRows latent,
                   float length_scale) {
  Buffer<float> pooled = mean_row(context.kernels, states);
  context.kernels.add_float_linear(mean_row(context.kernels, latent), model.from_latent, pooled);
  Buffer<float> logits = project(context, pooled, model.length_head->offset);
  int offset = int(std::max_element(logits[0], logits[0] + 2 * kMaxLengthOffset) - logits[0]) - kMaxLengthOffset;
  // As in torch, a half rounds to the even number.
  return std::max(int(std::lrint(float(states.count + offset) * length_scale)), 1);
}

}  // namespace

Sequences length_head_input(const ExecutionContext& context, const Model& model, const Encoded& source,
                            const Latents& latents, float length_scale) {
  const RowRanges& tokens = source.memory.ranges;
  RowRanges slots;
  for (int sentence = 0; sentence < tokens.sentences(); ++sentence) {
    slots.add(predict_length(context, model, tokens.of(source.states, sentence), latents[sentence], length_scale));
  }
  Buffer<float> x(slots.rows(), model.width);
  for (int sentence = 0; sentence < tokens.sentences(); ++sentence) {
    FloatRows own = slots.of(x, sentence), position = positions(model.decoder, own.count);
    if (std::optional<float> spread = model.length_head->source_spread) {
      context.kernels.transform_length(tokens.of(source.states, sentence), *spread, own);
      for (int slot = 0; slot < own.count; ++slot) context.kernels.add(own[slot], position[slot], own.width, own[slot]);
    } else {
      for (int slot = 0; slot < own.count; ++slot) std::copy_n(position[slot], own.width, own[slot]);
    }
    add_latent(context, model, latents[sentence], own);
  }
  return {std::move(slots), std::move(x)};
}

}  // namespace ladder
