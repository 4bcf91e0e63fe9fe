#include "latent.h"

#include <algorithm>
#include <cmath>

namespace ladder {
namespace {

// These are the constants of `nn/gaussian.py` and `nn/posteriors.py`.
constexpr float kMinStd = 1e-3f, kResamplingSpread = 0.5f;

struct Gaussian {
  Buffer<float> mean, std;
};

Buffer<float> transform_length(const ExecutionContext& context, FloatRows x, int length, float spread) {
  Buffer<float> out(length, x.width);
  context.kernels.transform_length(x, spread, out);
  return out;
}

float softplus(float x) { return std::max(x, 0.f) + std::log1p(std::exp(-std::abs(x))); }

int ladder_slots(const Model& model, int tokens) {
  return model.ladder->fixed_slots ? model.ladder->fixed_slots : model.upsample * tokens;
}

Gaussian ladder_prior(const ExecutionContext& context, const Model& model, FloatRows states, int slots) {
  Buffer<float> std = project(context, states, model.ladder->prior_std);
  for (int row = 0; row < std.count; ++row) {
    std::transform(std[row], std[row] + std.width, std[row], [](float x) { return softplus(x) + kMinStd; });
  }
  return {transform_length(context, project(context, states, model.prior_mean), slots, model.ladder->spread),
          transform_length(context, std, slots, model.ladder->spread)};
}

// Ladder inference: returns the weighted mean of two priors, in which the narrower one counts more.
Buffer<float> fuse(Gaussian a, const Gaussian& b, bool weigh_by_variance) {
  for (int row = 0; row < a.mean.count; ++row) {
    for (int dim = 0; dim < a.mean.width; ++dim) {
      float ratio = a.std[row][dim] / b.std[row][dim];
      float share_of_a = 1 / (1 + (weigh_by_variance ? ratio * ratio : ratio));
      a.mean[row][dim] = b.mean[row][dim] + share_of_a * (a.mean[row][dim] - b.mean[row][dim]);
    }
  }
  return std::move(a.mean);
}

Buffer<float> ladder_mean(const ExecutionContext& context, const Model& model, const Model& reverse,
                          const Encoded& source, int sentence, const Tokens& draft) {
  FloatRows states = source.memory.ranges.of(source.states, sentence);
  int own_slots = ladder_slots(model, states.count);
  int joint_slots = (own_slots + ladder_slots(model, int(draft.size()))) / 2;
  Buffer<float> fused = fuse(ladder_prior(context, model, states, joint_slots),
                             ladder_prior(context, reverse, encode(context, reverse, &draft, 1).states, joint_slots),
                             model.ladder->weigh_by_variance);
  if (!model.ladder->fixed_slots) fused = transform_length(context, fused, own_slots, kResamplingSpread);
  Buffer<float> mean = prior_mean(context, model, source, sentence);
  for (int row = 0; row < own_slots; ++row) std::copy_n(fused[row], model.ladder->shared_dims, mean[row]);
  return mean;
}

Buffer<float> network_mean(const ExecutionContext& context, const Model& model, const Tokens& source,
                           const Tokens& draft) {
  const PosteriorNetwork& network = *model.network;
  Sequences target = embed(context, network.embedding, network.target_stack, &draft, 1);
  run_layers(context, network.target_stack, target, nullptr);
  Memory memory{target.ranges, normalised_bytes(context, network.target_stack.norm_to_bytes, target.x)};
  Sequences reading = embed(context, model.embedding, network.source_stack, &source, 1);
  run_layers(context, network.source_stack, reading, &memory);
  return project(context, normalised(context, network.source_stack.norm, reading.x), network.mean);
}

Sequences without_prefix(const Sequences& whole, int prefix_length) {
  int sentences = whole.ranges.sentences();
  Sequences rest{{}, Buffer<float>(whole.x.count - sentences * prefix_length, whole.x.width)};
  for (int sentence = 0; sentence < sentences; ++sentence) {
    rest.ranges.add(whole.ranges.length(sentence) - prefix_length);
    FloatRows from = whole.ranges.of(whole.x, sentence), to = rest.ranges.of(rest.x, sentence);
    for (int row = 0; row < to.count; ++row) std::copy_n(from[prefix_length + row], to.width, to[row]);
  }
  return rest;
}

}  // namespace

Encoded encode(const ExecutionContext& context, const Model& model, const Tokens* sentences, int count) {
  Sequences sequences = embed(context, model.embedding, model.encoder, sentences, count, model.prefix);
  run_layers(context, model.encoder, sequences, nullptr);
  if (model.prefix.rows) sequences = without_prefix(sequences, model.prefix.rows);
  return {sentences,
          {sequences.ranges, normalised_bytes(context, model.encoder.norm_to_bytes, sequences.x)},
          normalised(context, model.encoder.norm, sequences.x)};
}

Buffer<float> prior_mean(const ExecutionContext& context, const Model& model, const Encoded& source, int sentence) {
  Buffer<float> mean = project(context, source.memory.ranges.of(source.states, sentence), model.prior_mean);
  if (!model.ladder) return mean;
  return transform_length(context, mean, ladder_slots(model, mean.count), model.ladder->spread);
}

Buffer<float> posterior_mean(const ExecutionContext& context, const Model& model, const Model* reverse,
                             const Encoded& source, int sentence, const Tokens& draft) {
  if (model.ladder) return ladder_mean(context, model, *reverse, source, sentence, draft);
  return network_mean(context, model, source.sentences[sentence], draft);
}

void add_latent(const ExecutionContext& context, const Model& model, FloatRows latent, FloatRows x) {
  Buffer<float> stretched;
  if (model.has_latent()) stretched = transform_length(context, latent, x.count, model.latent_spread);
  context.kernels.add_float_linear(stretched, model.from_latent, x);
}

}  // namespace ladder
