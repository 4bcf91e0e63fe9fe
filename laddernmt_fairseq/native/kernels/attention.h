// Weighted sums in fp32: attention, the length transform and narrow linear layers.
//
// A vector holds one score for each of kLanes queries, so the softmax needs no sum across lanes.

// weight(row, item) = data[row * row_stride + item * item_stride]
struct Weights {
  const float* data;
  std::ptrdiff_t row_stride, item_stride;
};

// Computes four rows of kVectors vectors, from `column` on.
template <int kVectors, bool kAdd, class Out>
LADDER_INLINE void weighted_tile(Weights weights, Rows<const float> items, int column, Rows<Out> out) {
  constexpr int kRows = 4;
  Floats sums[kRows][kVectors] = {};
  const float* rows[kRows];
  LADDER_UNROLL
  for (int row = 0; row < kRows; ++row) rows[row] = weights.data + std::min(row, out.count - 1) * weights.row_stride;
  for (int item = 0; item < items.count; ++item) {
    LADDER_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      Floats values = load(items[item] + column + vector * kLanes);
      LADDER_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row][vector] += rows[row][item * weights.item_stride] * values;
    }
  }
  LADDER_UNROLL
  for (int row = 0; row < kRows; ++row) {
    if (row >= out.count) break;
    LADDER_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      Out* to = out[row] + column + vector * kLanes;
      if constexpr (kAdd) sums[row][vector] += load(to);
      store(sums[row][vector], to);
    }
  }
}

template <bool kAdd, class Out>
void weighted_sum(Weights weights, Rows<const float> items, Rows<Out> out) {
  for (int row = 0; row < out.count; row += 4) {
    Weights own = {weights.data + row * weights.row_stride, weights.row_stride, weights.item_stride};
    int column = 0;
    for (; column + kTileVectors * kLanes <= items.width; column += kTileVectors * kLanes) {
      weighted_tile<kTileVectors, kAdd>(own, items, column, out.rows(row, out.count));
    }
    for (; column < items.width; column += kLanes) weighted_tile<1, kAdd>(own, items, column, out.rows(row, out.count));
  }
}

// Averages the `values` for kLanes queries, by the softmax of their `scores`: one vector for each value.
template <class Out>
void average_by_softmax(Floats* scores, FloatRows values, Rows<Out> out) {
  Floats top = scores[0], total = {};
  for (int item = 1; item < values.count; ++item) top = larger(top, scores[item]);
  for (int item = 0; item < values.count; ++item) total += scores[item] = exponential(scores[item] - top);
  Floats share = 1 / total;
  for (int item = 0; item < values.count; ++item) scores[item] *= share;
  Weights weights = {reinterpret_cast<const float*>(scores), 1, kLanes};
  weighted_sum<false>(weights, {values.data, values.count, values.width, values.stride}, out);
}

void attend(FloatRows queries, FloatRows keys, FloatRows values, const float* distance_biases, ByteRows out) {
  constexpr int kKeys = 8;
  Block memory = allocate(sizeof(Floats) * (queries.width + round_up(keys.count, kKeys)));
  Floats *transposed = static_cast<Floats*>(memory.get()), *scores = transposed + queries.width;
  for (int first = 0; first < queries.count; first += kLanes) {
    for (int column = 0; column < queries.width; column += kLanes) {
      Floats square[kLanes];
      LADDER_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        square[lane] = load(queries[std::min(first + lane, queries.count - 1)] + column);
      }
      transpose(square);
      LADDER_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) transposed[column + lane] = square[lane];
    }
    for (int key = 0; key < keys.count; key += kKeys) {
      Floats sums[kKeys] = {};
      const float* rows[kKeys];
      LADDER_UNROLL
      for (int row = 0; row < kKeys; ++row) rows[row] = keys[std::min(key + row, keys.count - 1)];
      for (int column = 0; column < queries.width; column += 4) {
        LADDER_UNROLL
        for (int step = 0; step < 4; ++step) {
          LADDER_UNROLL
          for (int row = 0; row < kKeys; ++row) sums[row] += rows[row][column + step] * transposed[column + step];
        }
      }
      LADDER_UNROLL
      for (int row = 0; row < kKeys; ++row) scores[key + row] = sums[row];
    }
    for (int key = 0; distance_biases && key < keys.count; ++key) {
      scores[key] += load(distance_biases + kBiasReach + std::clamp(first - key, -kBiasReach, kMaxDistance));
    }
    average_by_softmax(scores, values, out.rows(first, std::min(first + kLanes, queries.count)));
  }
}

void transform_length(FloatRows in, float spread, FloatRows out) {
  Block memory = allocate(sizeof(Floats) * in.count);
  Floats* scores = static_cast<Floats*>(memory.get());
  float ratio = float(in.count) / float(out.count), sharpness = -1 / (2 * spread * spread);
  for (int first = 0; first < out.count; first += kLanes) {
    Floats centres = {};
    for (int lane = 0; lane < kLanes; ++lane) centres[lane] = (float(first + lane) + 0.5f) * ratio - 0.5f;
    for (int item = 0; item < in.count; ++item) {
      Floats distances = centres - float(item);
      scores[item] = distances * distances * sharpness;
    }
    average_by_softmax(scores, in, out.rows(first, std::min(first + kLanes, out.count)));
  }
}

void add_float_linear(FloatRows in, const FloatLinear& layer, FloatRows out) {
  for (int row = 0; row < out.count; ++row) add(out[row], layer.biases, layer.columns, out[row]);
  if (!layer.depth) return;
  weighted_sum<true>({in.data, in.stride, 1}, {layer.weights, layer.depth, layer.columns, layer.columns}, out);
}
