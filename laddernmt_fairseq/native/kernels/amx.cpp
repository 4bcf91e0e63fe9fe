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

// GCC does not know that the tile instructions touch memory.
LADDER_INLINE void memory_barrier() { asm volatile("" ::: "memory"); }

// A block's sums. They are finished a few rows at a time during the next block, so that both units work at once.
template <bool kAdd, class Out>
struct Pending {
  Floats scales[2] = {}, biases[2] = {};
  const int32_t* sums = nullptr;
  Rows<Out> out;

  LADDER_INLINE void finish_rows(int count) {
    for (; count > 0 && out.count > 0; --count, sums += kBlockColumns, out = out.rows(1, out.count)) {
      finish<kAdd>(load_ints(sums), scales[0], biases[0], out[0]);
      finish<kAdd>(load_ints(sums + kPanel), scales[1], biases[1], out[0] + kPanel);
    }
  }
};

// Adds 64 bytes of depth, from `k` on, for one or two tiles of rows.
LADDER_INLINE void multiply_tiles(ByteRows in, const Linear& block, int k) {
  const int8_t *left = block.weights + k * kPanel, *right = left + kPanel * block.depth;
#ifdef __SANITIZE_ADDRESS__
  // The sanitizer does not see tile loads, so touch the last bytes that they read.
  *static_cast<const volatile uint8_t*>(in[round_up(in.count, kTileRows) - 1] + k + kTileBytes - 1);
  *static_cast<const volatile int8_t*>(right + kTileRows * kTileBytes - 1);
#endif
  _tile_loadd(6, left, kTileBytes);
  _tile_stream_loadd(4, in[0] + k, in.stride);
  _tile_dpbusd(0, 4, 6);
  _tile_loadd(7, right, kTileBytes);
  _tile_dpbusd(1, 4, 7);
  if (in.count <= kTileRows) return;
  _tile_stream_loadd(5, in[kTileRows] + k, in.stride);
  _tile_dpbusd(2, 5, 6);
  _tile_dpbusd(3, 5, 7);
}

// Moves the sums from their tiles to memory, and clears the tiles.
LADDER_INLINE void take_sums(int rows, int32_t* sums) {
  constexpr int kStride = kBlockColumns * sizeof(int32_t);
  memory_barrier();
  _tile_stored(0, sums, kStride);
  _tile_zero(0);
  _tile_stored(1, sums + kPanel, kStride);
  _tile_zero(1);
  if (rows > kTileRows) {
    _tile_stored(2, sums + kTileRows * kBlockColumns, kStride);
    _tile_zero(2);
    _tile_stored(3, sums + kTileRows * kBlockColumns + kPanel, kStride);
    _tile_zero(3);
  }
  memory_barrier();
}

template <bool kAdd, class Out>
void product(ByteRows in, const Linear& layer, Rows<Out> out) {
  memory_barrier();
  _tile_loadconfig(&kShapes);  // It clears the tiles too.
  alignas(kCacheLine) int32_t sums[kBlockRows * kBlockColumns];
  Pending<kAdd, Out> pending;
  // Each step finishes a share of the pending rows, and prefetches a share of the next columns' weights.
  int steps = layer.depth / kTileBytes, row_blocks = (in.count + kBlockRows - 1) / kBlockRows;
  int rows_a_step = (kBlockRows + steps - 1) / steps, lines_a_step = (kBlockColumns + row_blocks - 1) / row_blocks;
  for (int column = 0; column < layer.columns; column += kBlockColumns) {
    Linear block = layer.slice(column, column + kBlockColumns);
    const int8_t* ahead = block.weights + kBlockColumns * block.depth;
    for (int first = 0; first < in.count; first += kBlockRows) {
      int end = std::min(first + kBlockRows, in.count);
      for (int k = 0; k < block.depth; k += kTileBytes) {
        multiply_tiles(in.rows(first, end), block, k);
        for (int line = 0; line < lines_a_step; ++line, ahead += kCacheLine) __builtin_prefetch(ahead, 0, 2);
        pending.finish_rows(rows_a_step);
      }
      take_sums(end - first, sums);
      pending = {{load(block.scales), load(block.scales + kPanel)},
                 {load(block.biases), load(block.biases + kPanel)},
                 sums,
                 out.rows(first, end).columns(column, column + kBlockColumns)};
    }
  }
  pending.finish_rows(kBlockRows);
  _tile_release();
}

#include "table.h"

}  // namespace

const Kernels kAmx = kernels_named("amx");

}  // namespace ladder
LADDER_END_TARGET
#endif
