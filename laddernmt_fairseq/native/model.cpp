#include "model.h"

#include <algorithm>
#include <string>

namespace ladder {
namespace {

using std::string;
constexpr int kAny = Tensors::kAny;

// No real model comes near these limits. They keep a hostile file from asking for all memory, or overflowing a sum.
constexpr int kMaxWidth = 1 << 15, kMaxWords = 1 << 24, kMaxLayers = 256, kMaxUpsample = 32, kMaxSlots = 4096;
constexpr int kMaxShortlisted = 1024, kMaxPrefix = 1024;
constexpr float kMinSpread = 0.01f, kMaxSpread = 1e6f;

class Reader {
 public:
  Reader(const Tensors& file, int dim)
      : file_(file),
        dim_(dim),
        width_(round_up(dim, kBlock)),
        four_pairs_fit_(file.has("four_pairs_fit") && file.number("four_pairs_fit", 0, 1)) {}

  Linear linear(const string& name, int depth, int columns, int most_columns = kMaxWidth) const {
    Tensor<int8_t> weights = file_.matrix<int8_t>(name + ".weights", columns, depth);
    columns = weights.rows;
    Tensors::check(0 < columns && columns <= most_columns && columns % kBlock == 0, name, "has the wrong shape");
    const int32_t* sums = ints(name + ".sums", 1, columns, -128 * depth, 128 * depth).data;
    const float *scales = floats(name + ".scales", columns), *biases = floats(name + ".biases", columns);
    return {weights.data, scales, biases, sums, depth, columns, four_pairs_fit_};
  }

  FloatLinear float_linear(const string& name, int depth, int columns) const {
    Tensor<float> weights = file_.matrix<float>(name + ".weights", depth, columns);
    Tensors::check(weights.rows <= kMaxWidth && weights.rows % kPanel == 0, name, "has the wrong shape");
    return {weights.data, floats(name + ".biases", columns), weights.rows, columns};
  }

  Embedding embedding(const string& name, int size) const {
    Tensor<int8_t> rows = file_.matrix<int8_t>(name + ".rows", size, width_);
    Tensors::check(rows.rows > kFirstWord, name, "has no words");
    return {rows.data, floats(name + ".scales", rows.rows), rows.rows};
  }

  Tensor<float> prefix() const {
    Tensor<float> vectors = file_.matrix<float>("prefix", kAny, width_);
    Tensors::check(vectors.rows <= kMaxPrefix, "prefix", "has the wrong shape");
    return vectors;
  }

  // Only a stack with `slots` for each row of its memory may have copies.
  Stack stack(const string& name, bool has_memory, int slots = 0) const {
    LayerShape shape = file_.has(name + ".shape.norm") ? layer_shape(name + ".shape", slots) : LayerShape();
    Stack stack{shape, nullptr, {}, input_norm(name + ".norm", shape), input_norm(name + ".norm_to_bytes", shape)};
    int layers = file_.number(name + ".layers", 1, kMaxLayers);
    for (int number = 0; number < layers; ++number) {
      stack.layers.push_back(layer(name + "." + std::to_string(number), shape, has_memory));
    }
    for (std::size_t number = 0; shape.positions == Positions::kDistances && number < stack.layers.size(); ++number) {
      int heads = stack.layers[number].self_attention.heads;
      stack.distance_biases = file_.matrix<float>(name + ".distance_biases", heads, kDistanceBiases).data;
    }
    return stack;
  }

  OutputLayer output(int source_size, int target_size, int blank_columns) const {
    OutputLayer output{linear("output.common", width_, kAny, kMaxWords), nullptr, blank_columns, std::nullopt};
    output.words = ints("output.words", 1, output.common.columns, kFirstWord, target_size - 1).data;
    if (file_.has("output.candidates")) {
      Tensor<int32_t> candidates = ints("output.candidates", source_size, kAny, kFirstWord, target_size - 1);
      Tensors::check(candidates.columns <= kMaxShortlisted, "output.candidates", "has the wrong shape");
      output.shortlist = {linear("output.table", width_, round_up(target_size, kBlock), kMaxWords), candidates};
    }
    return output;
  }

  LengthHead length_head() const {
    LengthHead head{float_linear("length_head.offset", width_, round_up(2 * kMaxLengthOffset, kPanel)), std::nullopt};
    if (file_.number("length_head.copies_source", 0, 1)) head.source_spread = spread("length_head.source_spread");
    return head;
  }

  float spread(const string& name) const { return file_.number(name, kMinSpread, kMaxSpread); }

 private:
  const float* floats(const string& name, int size) const { return file_.vector<float>(name, size); }

  Tensor<int32_t> ints(const string& name, int rows, int columns, int least, int most) const {
    Tensor<int32_t> tensor = file_.matrix<int32_t>(name, rows, columns);
    const int32_t* end = tensor.data + std::ptrdiff_t{tensor.rows} * tensor.columns;
    bool in_range = std::all_of(tensor.data, end, [&](int32_t value) { return least <= value && value <= most; });
    Tensors::check(in_range, name, "is out of range");
    return tensor;
  }

  template <class Enum>
  Enum choice(const string& name, Enum last) const {
    return Enum(file_.number(name, 0, int(last)));
  }

  LayerShape layer_shape(const string& name, int slots) const {
    int copies = file_.number(name + ".copies", 0, slots);
    Tensors::check(copies == 0 || copies == slots, name + ".copies", "does not fit");
    return {choice(name + ".norm", NormKind::kRms), choice(name + ".post_norm", true),
            choice(name + ".activation", Activation::kGatedGelu), choice(name + ".positions", Positions::kDistances),
            copies};
  }

  Norm norm(const string& name, NormKind kind) const {
    return {floats(name + ".gains", width_), floats(name + ".biases", width_), dim_, kind};
  }

  Norm input_norm(const string& name, const LayerShape& shape) const {
    return norm(name, shape.post_norm ? NormKind::kNone : shape.norm);
  }

  std::optional<Norm> sum_norm(const string& block, const LayerShape& shape) const {
    return shape.post_norm ? std::optional(norm(block + ".sum_norm", shape.norm)) : std::nullopt;
  }

  Attention attention(const string& name, const LayerShape& shape) const {
    Linear query = linear(name + ".query", width_, kAny);
    int heads = file_.number(name + ".heads", 1, query.columns / kBlock);
    Tensors::check(query.columns % (heads * kBlock) == 0, name + ".heads", "does not fit");
    return {input_norm(name + ".norm", shape),
            sum_norm(name, shape),
            query,
            linear(name + ".key_value", width_, 2 * query.columns),
            linear(name + ".output", query.columns, width_),
            heads};
  }

  FeedForward feed_forward(const string& name, const LayerShape& shape) const {
    Linear expand = linear(name + ".expand", width_, kAny);
    FeedForward block{input_norm(name + ".norm", shape),
                      sum_norm(name, shape),
                      expand,
                      linear(name + ".contract", expand.columns, width_),
                      std::nullopt,
                      nullptr};
    if (shape.activation == Activation::kGatedGelu) {
      block.gated = linear(name + ".gated", width_, expand.columns);
    } else if (shape.activation != Activation::kRelu) {
      block.factors = floats(name + ".factors", expand.columns);
    }
    return block;
  }

  Layer layer(const string& name, const LayerShape& shape, bool has_memory) const {
    std::optional<Linear> copy;
    if (shape.copies) copy = linear(name + ".copy", width_, shape.copies * width_, kMaxUpsample * kMaxWidth);
    bool reads_memory = has_memory && file_.has(name + ".cross_attention.heads");
    return {copy, file_.has(name + ".taps") ? file_.matrix<float>(name + ".taps", 3, width_).data : nullptr,
            attention(name + ".self_attention", shape),
            reads_memory ? std::optional(attention(name + ".cross_attention", shape)) : std::nullopt,
            feed_forward(name, shape)};
  }

  const Tensors& file_;
  int dim_, width_;
  bool four_pairs_fit_;
};

}  // namespace

Model::Model(const Tensors& file) : dim(file.number("dim", 2, kMaxWidth)), width(round_up(dim, kBlock)) {
  Reader read(file, dim);
  target_size = file.number("target_size", kFirstWord + 1, kMaxWords);
  upsample = file.number("upsample", 1, kMaxUpsample);
  embedding = read.embedding("embedding", kAny);
  encoder = read.stack("encoder", false);
  if (file.has("prefix")) prefix = read.prefix();
  if (file.has("length_head.copies_source")) length_head = read.length_head();
  decoder = read.stack("decoder", true, length_head ? 0 : upsample);
  output = read.output(embedding.size, target_size, length_head ? 2 : 1);
  from_latent = read.float_linear("from_latent", kAny, width);
  if (!has_latent()) return;

  int latent_width = from_latent.depth;
  latent_spread = read.spread("latent_spread");
  prior_mean = read.float_linear("prior_mean", width, latent_width);
  if (file.has("ladder.spread")) {
    ladder = {read.float_linear("ladder.prior_std", width, latent_width), read.spread("ladder.spread"),
              file.number("ladder.shared_dims", 0, latent_width), file.number("ladder.fixed_slots", 0, kMaxSlots),
              file.number("ladder.weigh_by_variance", 0, 1) == 1};
  } else {
    network = {read.embedding("network.embedding", target_size), read.stack("network.target_stack", false),
               read.stack("network.source_stack", true), read.float_linear("network.mean", width, latent_width)};
  }
}

}  // namespace ladder
