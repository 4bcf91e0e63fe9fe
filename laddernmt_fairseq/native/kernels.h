// The arithmetic of a pass, behind one interface. `kernels/` implements it for each instruction set.
//
// Products are exact in integers, and each row is computed alone in a fixed order. So a row's result depends neither
// on the other rows nor on how the columns are shared among threads.
#pragma once

#include <string>
#include <vector>

#include "lattice.h"
#include "layer_shape.h"
#include "rows.h"

namespace ladder {

// Both sides of an int8 matrix, and the width of an attention head, are padded to a multiple of this.
constexpr int kBlock = 64;
// Weights lie in panels of this many columns. Rows of floats are padded to a multiple of it.
constexpr int kPanel = 16;
// The byte that stands for 0 in an activation that can be negative.
constexpr float kZeroPoint = 128;
// A head has a bias for each query's position less its key's, from -kBiasReach to kBiasReach. The outermost ones
// repeat, so that a whole vector can be read at any distance.
constexpr int kBiasReach = kMaxDistance + kPanel, kDistanceBiases = 2 * kBiasReach + 1;

// A linear layer in int8: out = (bytes · weights) * scales + biases.
struct Linear {
  // [columns / 16][depth / 4][16][4], as dot-product instructions and AMX tiles read them. They are within ±64, since
  // without VNNI pairs of products add up in 16 bits.
  const int8_t* weights;
  const float *scales, *biases;
  const int32_t* sums;  // Each column's sum. Arm multiplies signed bytes, and needs it to undo the shift.
  int depth, columns;
  // Whether the weights are so small that four pairs of products fit in 16 bits too. See `export/quantize.py`.
  bool four_pairs_fit = false;

  Linear slice(int begin, int end) const {
    const int8_t* first = weights + std::ptrdiff_t{begin} * depth;
    return {first, scales + begin, biases + begin, sums + begin, depth, end - begin, four_pairs_fit};
  }
};

// A linear layer in fp32, for the latent's narrow matrices.
struct FloatLinear {
  const float *weights, *biases;  // [depth][columns] and [columns]
  int depth, columns;
};

// Normalisation over the first `dim` columns. The padding after them is zero.
struct Norm {
  const float *gains, *biases;
  int dim;
  NormKind kind;
};

struct Kernels {
  const char* name;

  void (*linear)(ByteRows in, const Linear& layer, FloatRows out);
  void (*add_linear)(ByteRows in, const Linear& layer, FloatRows out);
  // Rounding to a byte clips at 0, which is the ReLU.
  void (*linear_to_bytes)(ByteRows in, const Linear& layer, ByteRows out);
  void (*add_float_linear)(FloatRows in, const FloatLinear& layer, FloatRows out);

  // Applies GELU or swish, multiplies by the `factors`, and quantises around kZeroPoint.
  void (*activate)(FloatRows in, Activation activation, Rows<const float> factors, ByteRows out);
  void (*norm)(FloatRows in, const Norm& norm, FloatRows out);
  void (*norm_to_bytes)(FloatRows in, const Norm& norm, ByteRows out);
  // Computes attention for one head of one sentence. The queries are already scaled. The biases may be null.
  void (*attend)(FloatRows queries, FloatRows keys, FloatRows values, const float* distance_biases, ByteRows out);
  // Applies the length transform of `nn/length.py`.
  void (*transform_length)(FloatRows in, float spread, FloatRows out);
  // Adds a convolution over three positions of one sentence, in place. `taps` is [3][width].
  void (*mix_neighbours)(FloatRows x, const float* taps);
  void (*embed)(const int8_t* row, float scale, const float* position, int width, float* out);
  void (*add)(const float* a, const float* b, int width, float* out);

  // Lays the rows `words` of a [words][depth] table out as the columns of `Linear::weights`.
  void (*pack)(const int8_t* table, int depth, const int32_t* words, int count, int8_t* out);
  // Adds each row's likely `words` to the candidates of its slot.
  void (*offer_words)(FloatRows logits, const int32_t* words, float margin, Slot* slots);
};

// Returns the kernels that this processor can run, the fastest first and the portable ones last.
const std::vector<const Kernels*>& usable_kernels();

// Returns the kernels of this name, or the fastest for an empty one.
const Kernels& find_kernels(const std::string& name);

}  // namespace ladder
