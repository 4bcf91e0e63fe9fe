// The form of a stack's layers, as `config/layers.py` describes it. Each enum follows the order of its list there.
#pragma once

namespace ladder {

// No stack has the norm `kNone`. It is for the places where a post-norm stack only quantises.
enum class NormKind { kLayer, kRms, kNone };
enum class Activation { kRelu, kGelu, kSwish, kGatedGelu };
enum class Positions { kSinusoids, kFairseqSinusoids, kDistances };

// Positions further apart than this all have the same bias.
constexpr int kMaxDistance = 128;

// The sizes follow from the weights. The defaults are the form of the files that store no shape.
struct LayerShape {
  NormKind norm = NormKind::kLayer;
  bool post_norm = false;
  Activation activation = Activation::kRelu;
  Positions positions = Positions::kSinusoids;
  int copies = 0;
};

}  // namespace ladder
