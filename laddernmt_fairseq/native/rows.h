// Activations: a row for each token, in memory that the thread reuses from pass to pass.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace ladder {

constexpr int kCacheLine = 64;
// AMX reads whole tiles, which may start at any row. So a buffer has this many spare rows after its last.
constexpr int kSpareRows = 15;

constexpr int round_up(int count, int multiple) { return (count + multiple - 1) / multiple * multiple; }

// A view of a matrix whose rows are `stride` values apart.
template <class T>
struct Rows {
  T* data = nullptr;
  int count = 0, width = 0;
  std::ptrdiff_t stride = 0;

  T* operator[](int row) const { return data + row * stride; }
  Rows rows(int begin, int end) const { return {(*this)[begin], end - begin, width, stride}; }
  Rows columns(int begin, int end) const { return {data + begin, count, end - begin, stride}; }
};

// Gives a block back to the thread's free list.
struct Recycle {
  int size_class = 0;
  void operator()(void* block) const;
};
using Block = std::unique_ptr<void, Recycle>;

// Returns uninitialised memory that starts on a cache line.
Block allocate(std::size_t bytes);

// Rows that own their memory.
template <class T>
class Buffer : public Rows<T> {
 public:
  Buffer() = default;
  Buffer(int count, int width) : Rows<T>{nullptr, count, width, width + kGap} {
    block_ = allocate(sizeof(T) * (count + kSpareRows) * this->stride);
    this->data = static_cast<T*>(block_.get());
  }

 private:
  // Rows that are a power of two apart would compete for a few sets of the cache.
  static constexpr int kGap = kCacheLine / sizeof(T);
  Block block_;
};

using FloatRows = Rows<float>;
// Quantised activations. Their scale and zero point are folded into the layers on either side.
using ByteRows = Rows<uint8_t>;

}  // namespace ladder
