// The int8 product, for instruction sets that multiply four bytes in each lane.
//
// The including file defines kTileRows, kInputShift, kSumsPairs and dot(sums, inputs, weights). That adds the dot
// products of the unsigned inputs, less kInputShift, with the signed weights. If kSumsPairs, it adds only pairs of
// products, to two sums of 16 bits in each lane, and widen(pairs) turns those into one of 32.

#include "finish.h"

constexpr int kTileColumns = kTileVectors * kLanes;

// Adds the products of the four inputs from `k` on to a tile's sums. Meanwhile it prefetches a line after `ahead`.
template <int kRows>
LADDER_INLINE void product_step(ByteRows in, const int8_t* const* weights, std::ptrdiff_t k, const int8_t* ahead,
                                Ints (&sums)[kRows][kTileVectors]) {
  Ints columns[kTileVectors];
  LADDER_UNROLL
  for (int vector = 0; vector < kTileVectors; ++vector) columns[vector] = load_ints(weights[vector] + k * kPanel);
  __builtin_prefetch(ahead + k * kPanel, 0, 2);
  LADDER_UNROLL
  for (int row = 0; row < kRows; ++row) {
    int32_t four;
    __builtin_memcpy(&four, in[row] + k, sizeof(four));
    LADDER_UNROLL
    for (int vector = 0; vector < kTileVectors; ++vector) {
      sums[row][vector] = dot(sums[row][vector], Ints{} + four, columns[vector]);
    }
  }
}

// Computes kRows rows of kTileColumns columns. Sums of 16 bits are widened after every kSteps steps.
template <int kRows, int kSteps, bool kAdd, class Out>
LADDER_INLINE void product_tile(ByteRows in, const Linear& layer, Rows<Out> out, const int8_t* ahead) {
  const int8_t* weights[kTileVectors];
  Ints sums[kRows][kTileVectors];
  LADDER_UNROLL
  for (int vector = 0; vector < kTileVectors; ++vector) {
    int column = vector * kLanes;
    weights[vector] = layer.weights + column / kPanel * kPanel * layer.depth + column % kPanel * 4;
    LADDER_UNROLL
    for (int row = 0; row < kRows; ++row) {
      sums[row][vector] = kInputShift ? load_ints(layer.sums + column) * kInputShift : Ints{};
    }
  }
  for (std::ptrdiff_t k = 0; k < layer.depth; k += 4 * kSteps) {
    if constexpr (kSumsPairs) {
      Ints pairs[kRows][kTileVectors] = {};
      LADDER_UNROLL
      for (int step = 0; step < kSteps; ++step) product_step(in, weights, k + 4 * step, ahead, pairs);
      LADDER_UNROLL
      for (int row = 0; row < kRows; ++row) {
        LADDER_UNROLL
        for (int vector = 0; vector < kTileVectors; ++vector) sums[row][vector] += widen(pairs[row][vector]);
      }
    } else {
      product_step(in, weights, k, ahead, sums);
    }
  }
  LADDER_UNROLL
  for (int vector = 0; vector < kTileVectors; ++vector) {
    Floats scales = load(layer.scales + vector * kLanes), biases = load(layer.biases + vector * kLanes);
    LADDER_UNROLL
    for (int row = 0; row < kRows; ++row) finish<kAdd>(sums[row][vector], scales, biases, out[row] + vector * kLanes);
  }
}

// Picks the tile that has as many rows as `in`.
template <int kRows, bool kAdd, class Out>
LADDER_INLINE void fitting_tile(ByteRows in, const Linear& layer, Rows<Out> out, const int8_t* ahead) {
  if constexpr (kRows > 1) {
    if (in.count < kRows) return fitting_tile<kRows - 1, kAdd>(in, layer, out, ahead);
  }
  if (kSumsPairs && layer.four_pairs_fit) return product_tile<kRows, kSumsPairs ? 4 : 1, kAdd>(in, layer, out, ahead);
  product_tile<kRows, 1, kAdd>(in, layer, out, ahead);
}

template <bool kAdd, class Out>
void product(ByteRows in, const Linear& layer, Rows<Out> out) {
  int tiles = (in.count + kTileRows - 1) / kTileRows;
  for (int column = 0; column < layer.columns; column += kTileColumns) {
    Linear block = layer.slice(column, column + kTileColumns);
    for (int tile = 0, row = 0; tile < tiles; ++tile) {
      // Tiles of equal height avoid a slow one of a single row. Each prefetches one panel of the next block.
      int end = row + in.count / tiles + (tile < in.count % tiles);
      int panel = kTileColumns / kPanel + tile % (kTileColumns / kPanel);
      fitting_tile<kTileRows, kAdd>(in.rows(row, end), block, out.rows(row, end).columns(column, layer.columns),
                                    block.weights + panel * kPanel * layer.depth);
      row = end;
    }
  }
}
