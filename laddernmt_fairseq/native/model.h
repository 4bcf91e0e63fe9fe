// One direction of an exported model. `export/native_weights.py` writes it, under the same names.
#pragma once

#include <optional>
#include <vector>

#include "kernels.h"
#include "tensors.h"

namespace ladder {

// A block's `norm` quantises its input. In a post-norm layer it does only that, and `sum_norm` follows the residual
// sum.
struct Attention {
  Norm norm;
  std::optional<Norm> sum_norm;
  Linear query, key_value, output;  // In `key_value`, each head's keys are followed by its values.
  int heads;
};

struct FeedForward {
  Norm norm;
  std::optional<Norm> sum_norm;
  Linear expand, contract;
  // The factors that quantise a smooth activation: a gated one's second projection, or else one for each channel.
  std::optional<Linear> gated;
  const float* factors;
};

struct Layer {
  std::optional<Linear> copy;  // Projects a source token's state to each of its slots.
  const float* taps;           // Null unless the layer mixes neighbours.
  Attention self_attention;
  std::optional<Attention> cross_attention;
  FeedForward feed_forward;
};

struct Stack {
  LayerShape shape;
  const float* distance_biases;  // [heads][kDistanceBiases], or null.
  std::vector<Layer> layers;
  // The last norm, for readers in fp32 and in int8.
  Norm norm, norm_to_bytes;
};

struct Embedding {
  const int8_t* rows;
  const float* scales;
  int size;
};

// The words that each source token adds to its sentence's list.
struct Shortlist {
  Linear table;  // It has a row for each word, and is not laid out in panels.
  Tensor<int32_t> candidates;
};

struct OutputLayer {
  // The words that every sentence may use, which without a shortlist are all.
  Linear common;
  const int32_t* words;
  int blank_columns;  // The first columns of `common` write no word: the blank and, in a length head, EOS.
  std::optional<Shortlist> shortlist;
};

struct LadderPosterior {
  FloatLinear prior_std;
  float spread;  // The σ of the length transform from tokens to the latent's slots.
  int shared_dims, fixed_slots;
  bool weigh_by_variance;
};

struct PosteriorNetwork {
  Embedding embedding;
  Stack target_stack, source_stack;
  FloatLinear mean;
};

// A length head predicts the difference between the target's and the source's length, from -50 to 49.
constexpr int kMaxLengthOffset = 50;

struct LengthHead {
  FloatLinear offset;
  std::optional<float> source_spread;  // With --copy-source, the σ of the encoder states' length transform.
};

// A model points into its file. The constructor checks all sizes and ids, so a pass can trust them.
struct Model {
  explicit Model(const Tensors& file);

  int dim, width;  // The width is `dim` with its padding.
  int target_size, upsample;
  Embedding embedding;
  Tensor<float> prefix{};  // The encoder reads these vectors before each sentence.
  Stack encoder, decoder;
  OutputLayer output;
  std::optional<LengthHead> length_head;  // Without it, the head is CTC.

  // With no latent, `from_latent` has only its biases, and there is no posterior.
  FloatLinear from_latent, prior_mean{};
  float latent_spread = 0;
  std::optional<LadderPosterior> ladder;
  std::optional<PosteriorNetwork> network;

  bool has_latent() const { return from_latent.depth > 0; }
};

}  // namespace ladder
