#include "ctc_head.h"

#include <algorithm>
#include <utility>

namespace ladder {

Sequences ctc_head_input(const ExecutionContext& context, const Model& model, const Encoded& source,
                         const Latents& latents) {
  const RowRanges& tokens = source.memory.ranges;
  RowRanges slots;
  for (int sentence = 0; sentence < tokens.sentences(); ++sentence) slots.add(model.upsample * tokens.length(sentence));
  Buffer<float> x(slots.rows(), model.width);
  for (int sentence = 0; sentence < tokens.sentences(); ++sentence) {
    FloatRows own = slots.of(x, sentence), states = tokens.of(source.states, sentence);
    FloatRows position = positions(model.decoder, own.count);
    for (int slot = 0; slot < own.count; ++slot) {
      if (model.decoder.shape.copies) {
        std::copy_n(position[slot], own.width, own[slot]);
      } else {
        context.kernels.add(states[slot / model.upsample], position[slot], own.width, own[slot]);
      }
    }
    add_latent(context, model, latents[sentence], own);
  }
  return {std::move(slots), std::move(x)};
}

}  // namespace ladder
