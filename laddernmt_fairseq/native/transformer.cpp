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

// One thread computes a head's projections and its attention, so that they stay in that core's cache.
void add_attention(const ExecutionContext& context, const Attention& attention, Sequences& sequences,
                   const Memory* memory = nullptr, Buffer<float>* cache = nullptr) {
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
      for (int sentence = 0; sentence < ranges.sentences(); ++sentence) {
        FloatRows own = key_ranges.of(keys_values, sentence);
        kernels.attend(ranges.of(queries, sentence), own.columns(0, width), own.columns(width, 2 * width),
                       ranges.of(mixed, sentence).columns(head, head + width));
      }
    }
  });
  add_linear(context, mixed, attention.output, sequences.x);
}

void add_feed_forward(const ExecutionContext& context, const Layer& layer, FloatRows x) {
  Buffer<uint8_t> normed = normalised_bytes(context, layer.norm, x), hidden(x.count, layer.expand.columns);
  context.parallel_for(hidden.width, kBlock, [&](int begin, int end) {
    context.kernels.linear_to_bytes(normed, layer.expand.slice(begin, end), hidden.columns(begin, end));
  });
  add_linear(context, hidden, layer.contract, x);
}

}  // namespace

FloatRows positions(int count, int dim) {
  thread_local std::vector<float> table;
  thread_local int table_dim = 0;
  if (std::exchange(table_dim, dim) != dim) table.clear();
  std::size_t width = round_up(dim, kBlock);
  for (int row = int(table.size() / width), half = dim / 2; row < count; ++row) {
    table.resize((row + 1) * width);
    for (int column = 0; column < half; ++column) {
      float angle = float(row) * std::exp(float(column) * (-std::log(10000.f) / float(half)));
      table[row * width + column] = std::sin(angle);
      table[row * width + half + column] = std::cos(angle);
    }
  }
  return {table.data(), count, int(width), std::ptrdiff_t(width)};
}

Sequences embed(const ExecutionContext& context, const Embedding& embedding, int dim, const Tokens* sentences,
                int count) {
  RowRanges ranges;
  for (int sentence = 0; sentence < count; ++sentence) ranges.add(int(sentences[sentence].size()));
  Buffer<float> x(ranges.rows(), round_up(dim, kBlock));
  for (int sentence = 0; sentence < count; ++sentence) {
    FloatRows own = ranges.of(x, sentence), position = positions(own.count, dim);
    for (int row = 0; row < own.count; ++row) {
      std::ptrdiff_t token = sentences[sentence][row];
      context.kernels.embed(embedding.rows + token * x.width, embedding.scales[token], position[row], x.width,
                            own[row]);
    }
  }
  return {std::move(ranges), std::move(x)};
}

void run_layers(const ExecutionContext& context, const Stack& stack, Sequences& sequences, Memory* memory) {
  for (std::size_t number = 0; number < stack.layers.size(); ++number) {
    const Layer& layer = stack.layers[number];
    for (int sentence = 0; layer.taps && sentence < sequences.ranges.sentences(); ++sentence) {
      context.kernels.mix_neighbours(sequences.ranges.of(sequences.x, sentence), layer.taps);
    }
    add_attention(context, layer.self_attention, sequences);
    if (layer.cross_attention) {
      Buffer<float>* cache = memory->cache.empty() ? nullptr : &memory->cache[number];
      add_attention(context, *layer.cross_attention, sequences, memory, cache);
    }
    add_feed_forward(context, layer, sequences.x);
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
