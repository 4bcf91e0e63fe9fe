// Intel's AMX, which multiplies tiles of 16 rows and 64 bytes. The rest is AVX-512.
#include "targets.h"

#ifdef LADDER_RECENT_X86
LADDER_BEGIN_TARGET("avx2,fma,avx512f,avx512bw,amx-tile,amx-int8")
namespace ladder {
namespace {

#include "x86_512.h"

#include "finish.h"

constexpr int kTileRows = 16, kTileBytes = 64;
// The sums are two tiles high and two wide, in registers 0 to 3. The inputs are in 4 and 5, the weights in 6 and 7.
constexpr int kBlockRows = 2 * kTileRows, kBlockColumns = 2 * kPanel;

struct alignas(kCacheLine) TileShapes {
  uint8_t palette = 1, reserved[15] = {};
  uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};
constexpr TileShapes kShapes;

using Sums = int32_t[kBlockRows][kBlockColumns];

// GCC does not know that the tile instructions touch memory.
LADDER_INLINE void memory_barrier() { asm volatile("" ::: "memory"); }

// Multiplies one or two tiles of rows by a block of columns. Meanwhile it fetches `lines` cache lines a step.
template <bool kTwoHigh>
LADDER_INLINE void multiply_block(ByteRows in, const Linear& block, Sums& sums, const int8_t*& ahead, int lines) {
  const int8_t *left = block.weights, *right = left + kPanel * block.depth;
  memory_barrier();
  _tile_zero(0);
  _tile_zero(1);
  if (kTwoHigh) {
    _tile_zero(2);
    _tile_zero(3);
  }
  for (int k = 0; k < block.depth; k += kTileBytes) {
    _tile_loadd(4, in[0] + k, in.stride);
    _tile_loadd(6, left + k * kPanel, kTileBytes);
    _tile_dpbusd(0, 4, 6);
    _tile_loadd(7, right + k * kPanel, kTileBytes);
    _tile_dpbusd(1, 4, 7);
    if (kTwoHigh) {
      _tile_loadd(5, in[kTileRows] + k, in.stride);
      _tile_dpbusd(2, 5, 6);
      _tile_dpbusd(3, 5, 7);
    }
    for (int line = 0; line < lines; ++line, ahead += kCacheLine) __builtin_prefetch(ahead, 0, 2);
  }
  _tile_stored(0, &sums[0][0], sizeof(sums[0]));
  _tile_stored(1, &sums[0][kPanel], sizeof(sums[0]));
  if (kTwoHigh) {
    _tile_stored(2, &sums[kTileRows][0], sizeof(sums[0]));
    _tile_stored(3, &sums[kTileRows][kPanel], sizeof(sums[0]));
  }
  memory_barrier();
}

template <bool kAdd, class Out>
void product(ByteRows in, const Linear& layer, Rows<Out> out) {
  _tile_loadconfig(&kShapes);
  alignas(kCacheLine) Sums sums;
  // The blocks of rows share the fetching of the next block of columns.
  int row_blocks = (in.count + kBlockRows - 1) / kBlockRows, lines = (kBlockColumns + row_blocks - 1) / row_blocks;
  for (int column = 0; column < layer.columns; column += kBlockColumns) {
    Linear block = layer.slice(column, column + kBlockColumns);
    const int8_t* ahead = block.weights + kBlockColumns * block.depth;
    Floats scales[] = {load(block.scales), load(block.scales + kPanel)};
    Floats biases[] = {load(block.biases), load(block.biases + kPanel)};
    for (int first = 0; first < in.count; first += kBlockRows) {
      int count = std::min(kBlockRows, in.count - first);
      if (count > kTileRows) {
        multiply_block<true>(in.rows(first, in.count), block, sums, ahead, lines);
      } else {
        multiply_block<false>(in.rows(first, in.count), block, sums, ahead, lines);
      }
      for (int row = 0; row < count; ++row) {
        Out* to = out[first + row] + column;
        finish<kAdd>(load_ints(sums[row]), scales[0], biases[0], to);
        finish<kAdd>(load_ints(sums[row] + kPanel), scales[1], biases[1], to + kPanel);
      }
    }
  }
  _tile_release();
}

#include "table.h"

}  // namespace

const Kernels kAmx = kernels_named("amx");

}  // namespace ladder
LADDER_END_TARGET
#endif
