#include "transformer.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ladder {
namespace {

// The most floats that one layer caches. A hostile file must not ask for all memory.
constexpr int kMaxCached = 1 << 20;

void add_linear(const ExecutionContext& context, ByteRows in, const Linear& layer, FloatRows x) {
  context.parallel_for(layer.columns, kBlock, [&](int begin, int end) {
    context.kernels.add_linear(in, layer.slice(begin, end), x.columns(begin, end));
  });
}

// Adds a block's last projection to the residual stream, which a post-norm layer then normalises.
void add_residual(const ExecutionContext& context, ByteRows in, const Linear& layer,
                  const std::optional<Norm>& sum_norm, FloatRows x) {
  add_linear(context, in, layer, x);
  if (sum_norm) context.kernels.norm(x, *sum_norm, x);
}

// Adds each source token's projections to its slots, which are neighbouring rows of `x`.
void add_copies(const ExecutionContext& context, ByteRows source, const Linear& layer, FloatRows x) {
  int copies = layer.columns / x.width;
  for (int copy = 0; copy < copies; ++copy) {
    add_linear(context, source, layer.slice(copy * x.width, (copy + 1) * x.width),
               {x[copy], source.count, x.width, copies * x.stride});
  }
}

// One thread computes a head's projections and its attention, so that they stay in that core's cache.
void add_attention(const ExecutionContext& context, const Attention& attention, Sequences& sequences,
                   const float* distance_biases, const Memory* memory = nullptr, Buffer<float>* cache = nullptr) {
  const Kernels& kernels = context.kernels;
  Buffer<uint8_t> normed = normalised_bytes(context, attention.norm, sequences.x);
  ByteRows attended = memory ? memory->states : normed;
  const RowRanges &ranges = sequences.ranges, &key_ranges = memory ? memory->ranges : ranges;
  Buffer<uint8_t> mixed(normed.count, attention.query.columns);
  int width = attention.query.columns / attention.heads;
  bool is_cached = cache && cache->count;
  if (cache && !is_cached && int64_t{attended.count} * attention.key_value.columns <= kMaxCached) {
    *cache = Buffer<float>(attended.count, attention.key_value.columns);
  }
  context.parallel_for(mixed.width, width, [&](int begin, int end) {
    Buffer<float> queries(normed.count, width), scratch(attended.count, 2 * width);
    for (int head = begin; head < end; head += width) {
      kernels.linear(normed, attention.query.slice(head, head + width), queries);
      FloatRows keys_values = cache && cache->count ? cache->columns(2 * head, 2 * (head + width)) : scratch;
      if (!is_cached) kernels.linear(attended, attention.key_value.slice(2 * head, 2 * (head + width)), keys_values);
      const float* biases = distance_biases ? distance_biases + head / width * kDistanceBiases : nullptr;
      for (int sentence = 0; sentence < ranges.sentences(); ++sentence) {
        FloatRows own = key_ranges.of(keys_values, sentence);
        kernels.attend(ranges.of(queries, sentence), own.columns(0, width), own.columns(width, 2 * width), biases,
                       ranges.of(mixed, sentence).columns(head, head + width));
      }
    }
  });
  add_residual(context, mixed, attention.output, attention.sum_norm, sequences.x);
}

// Computes the hidden channels from `begin` to `end` with a smooth activation, in blocks that stay in the cache.
void expand_smoothly(const Kernels& kernels, const FeedForward& block, Activation activation, ByteRows in, int begin,
                     int end, ByteRows hidden) {
  Buffer<float> expanded(in.count, kBlock), gated(in.count, kBlock);
  for (int first = begin; first < end; first += kBlock) {
    kernels.linear(in, block.expand.slice(first, first + kBlock), expanded);
    if (block.gated) kernels.linear(in, block.gated->slice(first, first + kBlock), gated);
    Rows<const float> factors{block.gated ? gated.data : block.factors + first, in.count, kBlock,
                              block.gated ? gated.stride : 0};
    kernels.activate(expanded, activation, factors, hidden.columns(first, first + kBlock));
  }
}

void add_feed_forward(const ExecutionContext& context, const FeedForward& block, Activation activation, FloatRows x) {
  Buffer<uint8_t> normed = normalised_bytes(context, block.norm, x), hidden(x.count, block.expand.columns);
  context.parallel_for(hidden.width, kBlock, [&](int begin, int end) {
    if (activation != Activation::kRelu)
      return expand_smoothly(context.kernels, block, activation, normed, begin, end, hidden);
    context.kernels.linear_to_bytes(normed, block.expand.slice(begin, end), hidden.columns(begin, end));
  });
  add_residual(context, hidden, block.contract, block.sum_norm, x);
}

}  // namespace

FloatRows positions(const Stack& stack, int count) {
  thread_local std::vector<float> table;
  thread_local std::pair<Positions, int> table_form;
  std::pair form{stack.shape.positions, stack.norm.dim};
  if (std::exchange(table_form, form) != form) table.clear();
  auto [kind, dim] = form;
  bool is_fairseq = kind == Positions::kFairseqSinusoids;
  int half = dim / 2, first = is_fairseq ? 2 : 0, steps = is_fairseq ? std::max(half - 1, 1) : half;
  std::size_t width = round_up(dim, kBlock);
  for (int row = int(table.size() / width); row < count; ++row) {
    table.resize((row + 1) * width);
    for (int column = 0; kind != Positions::kDistances && column < half; ++column) {
      float angle = float(first + row) * std::exp(float(column) * (-std::log(10000.f) / float(steps)));
      table[row * width + column] = std::sin(angle);
      table[row * width + half + column] = std::cos(angle);
    }
  }
  return {table.data(), count, int(width), std::ptrdiff_t(width)};
}

Sequences embed(const ExecutionContext& context, const Embedding& embedding, const Stack& stack,
                const Tokens* sentences, int count, Tensor<float> prefix) {
  RowRanges ranges;
  for (int sentence = 0; sentence < count; ++sentence) ranges.add(prefix.rows + int(sentences[sentence].size()));
  Buffer<float> x(ranges.rows(), round_up(stack.norm.dim, kBlock));
  for (int sentence = 0; sentence < count; ++sentence) {
    FloatRows own = ranges.of(x, sentence), position = positions(stack, own.count);
    for (int row = 0; row < prefix.rows; ++row)
      context.kernels.add(prefix.data + row * x.width, position[row], x.width, own[row]);
    for (int row = prefix.rows; row < own.count; ++row) {
      std::ptrdiff_t token = sentences[sentence][row - prefix.rows];
      context.kernels.embed(embedding.rows + token * x.width, embedding.scales[token], position[row], x.width,
                            own[row]);
    }
  }
  return {std::move(ranges), std::move(x)};
}

void run_layers(const ExecutionContext& context, const Stack& stack, Sequences& sequences, Memory* memory) {
  for (std::size_t number = 0; number < stack.layers.size(); ++number) {
    const Layer& layer = stack.layers[number];
    if (layer.copy) add_copies(context, memory->states, *layer.copy, sequences.x);
    for (int sentence = 0; layer.taps && sentence < sequences.ranges.sentences(); ++sentence) {
      context.kernels.mix_neighbours(sequences.ranges.of(sequences.x, sentence), layer.taps);
    }
    add_attention(context, layer.self_attention, sequences, stack.distance_biases);
    if (layer.cross_attention) {
      Buffer<float>* cache = memory->cache.empty() ? nullptr : &memory->cache[number];
      add_attention(context, *layer.cross_attention, sequences, nullptr, memory, cache);
    }
    add_feed_forward(context, layer.feed_forward, stack.shape.activation, sequences.x);
  }
}

Buffer<float> project(const ExecutionContext& context, FloatRows x, const FloatLinear& layer) {
  Buffer<float> out(x.count, layer.columns);
  for (int row = 0; row < out.count; ++row) std::fill_n(out[row], out.width, 0.f);
  context.kernels.add_float_linear(x, layer, out);
  return out;
}

Buffer<float> normalised(const ExecutionContext& context, const Norm& norm, FloatRows x) {
  Buffer<float> out(x.count, x.width);
  context.kernels.norm(x, norm, out);
  return out;
}

Buffer<uint8_t> normalised_bytes(const ExecutionContext& context, const Norm& norm, FloatRows x) {
  Buffer<uint8_t> out(x.count, x.width);
  context.kernels.norm_to_bytes(x, norm, out);
  return out;
}

}  // namespace ladder
