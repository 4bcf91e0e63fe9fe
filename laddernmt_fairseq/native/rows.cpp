#include "rows.h"

#include <array>
#include <new>
#include <utility>

namespace ladder {
namespace {

constexpr std::align_val_t kAlignment{kCacheLine};
// Blocks of 2^n bytes are kept up to this n. Only very long inputs need larger ones.
constexpr int kLargestKept = 22;

#ifdef __SANITIZE_ADDRESS__
constexpr bool kReuse = false;  // The sanitizer must know where each block ends.
#else
constexpr bool kReuse = true;
#endif

// A free list for each size. malloc would return the blocks to the system, to be faulted in again.
struct FreeBlocks {
  std::array<void*, kLargestKept + 1> first{};

  void* take(int size_class) { return std::exchange(first[size_class], *static_cast<void**>(first[size_class])); }
  void put(int size_class, void* block) { *static_cast<void**>(block) = std::exchange(first[size_class], block); }

  ~FreeBlocks() {
    for (int size_class = 0; size_class <= kLargestKept; ++size_class) {
      while (first[size_class]) operator delete(take(size_class), kAlignment);
    }
  }
};

thread_local FreeBlocks free_blocks;

}  // namespace

Block allocate(std::size_t bytes) {
  if (!kReuse || bytes > std::size_t{1} << kLargestKept) return Block(operator new(bytes, kAlignment), Recycle{0});
  int size_class = 12;
  while (std::size_t{1} << size_class < bytes) ++size_class;
  if (free_blocks.first[size_class]) return Block(free_blocks.take(size_class), Recycle{size_class});
  return Block(operator new(std::size_t{1} << size_class, kAlignment), Recycle{size_class});
}

void Recycle::operator()(void* block) const {
  if (size_class) {
    free_blocks.put(size_class, block);
  } else {
    operator delete(block, kAlignment);
  }
}

}  // namespace ladder
