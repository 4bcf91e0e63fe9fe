#include "transformer.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ladder {
namespace {

void add_linear(const Machine& machine, ByteRows in, const Linear& layer, FloatRows x) {
  machine.share(layer.columns, kBlock, [&](int begin, int end) {
    machine.kernels.add_linear(in, layer.slice(begin, end), x.columns(begin, end));
  });
}

// A head goes from its projections to its output on one thread, so that its floats stay in that core's cache.
void add_attention(const Machine& machine, const Attention& attention, Sequences& sequences, const Memory* memory) {
  const Kernels& kernels = machine.kernels;
  Buffer<uint8_t> normed = normalised_bytes(machine, attention.norm, sequences.x);
  ByteRows attended = memory ? memory->states : normed;
  const Spans &spans = sequences.spans, &key_spans = memory ? memory->spans : spans;
  Buffer<uint8_t> mixed(normed.count, attention.query.columns);
  int width = attention.query.columns / attention.heads;
  machine.share(mixed.width, width, [&](int begin, int end) {
    Buffer<float> queries(normed.count, width), keys_values(attended.count, 2 * width);
    for (int head = begin; head < end; head += width) {
      kernels.linear(normed, attention.query.slice(head, head + width), queries);
      kernels.linear(attended, attention.key_value.slice(2 * head, 2 * (head + width)), keys_values);
      for (int sentence = 0; sentence < spans.sentences(); ++sentence) {
        FloatRows own = key_spans.of(keys_values, sentence);
        kernels.attend(spans.of(queries, sentence), own.columns(0, width), own.columns(width, 2 * width),
                       spans.of(mixed, sentence).columns(head, head + width));
      }
    }
  });
  add_linear(machine, mixed, attention.output, sequences.x);
}

void add_feed_forward(const Machine& machine, const Layer& layer, FloatRows x) {
  Buffer<uint8_t> normed = normalised_bytes(machine, layer.norm, x), hidden(x.count, layer.expand.columns);
  machine.share(hidden.width, kBlock, [&](int begin, int end) {
    machine.kernels.linear_to_bytes(normed, layer.expand.slice(begin, end), hidden.columns(begin, end));
  });
  add_linear(machine, hidden, layer.contract, x);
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

Sequences embed(const Machine& machine, const Embedding& embedding, int dim, const Tokens* sentences, int count) {
  Spans spans;
  for (int sentence = 0; sentence < count; ++sentence) spans.add(int(sentences[sentence].size()));
  Buffer<float> x(spans.rows(), round_up(dim, kBlock));
  for (int sentence = 0; sentence < count; ++sentence) {
    FloatRows own = spans.of(x, sentence), position = positions(own.count, dim);
    for (int row = 0; row < own.count; ++row) {
      std::ptrdiff_t token = sentences[sentence][row];
      machine.kernels.embed(embedding.rows + token * x.width, embedding.scales[token], position[row], x.width,
                            own[row]);
    }
  }
  return {std::move(spans), std::move(x)};
}

void run_layers(const Machine& machine, const Stack& stack, Sequences& sequences, const Memory* memory) {
  for (const Layer& layer : stack.layers) {
    for (int sentence = 0; layer.taps && sentence < sequences.spans.sentences(); ++sentence) {
      machine.kernels.mix_neighbours(sequences.spans.of(sequences.x, sentence), layer.taps);
    }
    add_attention(machine, layer.self_attention, sequences, nullptr);
    if (layer.cross_attention) add_attention(machine, *layer.cross_attention, sequences, memory);
    add_feed_forward(machine, layer, sequences.x);
  }
}

Buffer<float> normalised(const Machine& machine, const Norm& norm, FloatRows x) {
  Buffer<float> out(x.count, x.width);
  machine.kernels.norm(x, norm, out);
  return out;
}

Buffer<uint8_t> normalised_bytes(const Machine& machine, const Norm& norm, FloatRows x) {
  Buffer<uint8_t> out(x.count, x.width);
  machine.kernels.norm_to_bytes(x, norm, out);
  return out;
}

}  // namespace ladder
