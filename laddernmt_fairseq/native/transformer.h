// The Transformer stack of `nn/layers.py`, on sentences whose rows follow each other without padding.
#pragma once

#include <vector>

#include "model.h"
#include "thread_pool.h"

namespace ladder {

// The kernels and the threads that a pass runs on.
struct ExecutionContext {
  const Kernels& kernels;
  ThreadPool& pool;

  // Splits [0, total) at multiples of `step`, and runs task(begin, end) for each part.
  template <class Task>
  void parallel_for(int total, int step, const Task& task) const {
    // With several parts for each thread, a slow core delays the others less.
    int steps = total / step, parts = pool.size() == 1 ? 1 : std::min(4 * pool.size(), steps);
    if (parts <= 1) return task(0, total);
    pool.for_each(parts, [&](int part) { task(steps * part / parts * step, steps * (part + 1) / parts * step); });
  }
};

// The rows that each sentence of a batch occupies.
struct RowRanges {
  std::vector<int> starts{0};  // The last entry is the end of the last sentence.

  void add(int length) { starts.push_back(rows() + length); }
  int sentences() const { return int(starts.size()) - 1; }
  int rows() const { return starts.back(); }
  int length(int sentence) const { return starts[sentence + 1] - starts[sentence]; }

  template <class T>
  Rows<T> of(const Rows<T>& all, int sentence) const {
    return all.rows(starts[sentence], starts[sentence + 1]);
  }
};

// The residual stream of some sentences.
struct Sequences {
  RowRanges ranges;
  Buffer<float> x;
};

// The states that cross-attention reads.
struct Memory {
  RowRanges ranges;
  Buffer<uint8_t> states;
  // With an entry for each layer of a stack, its first run keeps the keys and values here, and later runs reuse them.
  std::vector<Buffer<float>> cache = {};
};

// Returns what a stack adds to the first `count` rows of its input: sinusoids, or zeros if its attention knows
// distances. They last until this thread's next call.
FloatRows positions(const Stack& stack, int count);

// Returns a stack's input: for each sentence the `prefix` and the embeddings, with their positions added.
Sequences embed(const ExecutionContext& context, const Embedding& embedding, const Stack& stack,
                const Tokens* sentences, int count, Tensor<float> prefix = {});

// Runs a stack's layers in place, without its last norm.
void run_layers(const ExecutionContext& context, const Stack& stack, Sequences& sequences, Memory* memory);

// Applies a linear layer in fp32.
Buffer<float> project(const ExecutionContext& context, FloatRows x, const FloatLinear& layer);

Buffer<float> normalised(const ExecutionContext& context, const Norm& norm, FloatRows x);
Buffer<uint8_t> normalised_bytes(const ExecutionContext& context, const Norm& norm, FloatRows x);

}  // namespace ladder
