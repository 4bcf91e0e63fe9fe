#include "tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "rows.h"

namespace ladder {
namespace {

constexpr char kMagic[] = "laddernmt 1\n";
constexpr std::size_t kMagicSize = sizeof(kMagic) - 1, kHeaderSize = kMagicSize + sizeof(uint32_t);
// This limit keeps sums and small multiples of sizes within an int.
constexpr uint32_t kLongestSide = 1 << 27;

template <class T>
constexpr uint32_t type_code() {
  return std::is_same_v<T, int8_t> ? 0 : std::is_same_v<T, int32_t> ? 1 : std::is_same_v<T, float> ? 2 : 3;
}

}  // namespace

Tensors::Tensors(const void* file, std::size_t size) : file_(static_cast<const char*>(file)), size_(size) {
  require(reinterpret_cast<uintptr_t>(file) % alignof(uint64_t) == 0, "its memory is not aligned");
  require(size >= kHeaderSize && std::memcmp(file_, kMagic, kMagicSize) == 0, "it is not a file of tensors");
  uint32_t count;
  std::memcpy(&count, file_ + kMagicSize, sizeof(count));
  require(count <= (size - kHeaderSize) / sizeof(Entry), "its list of tensors is cut short");
  for (uint32_t number = 0; number < count; ++number) {
    Entry entry;
    std::memcpy(&entry, file_ + kHeaderSize + number * sizeof(Entry), sizeof(Entry));
    entries_.emplace(std::string(entry.name, strnlen(entry.name, sizeof(entry.name))), entry);
  }
}

template <class T>
Tensor<T> Tensors::matrix(const std::string& name, int rows, int columns) const {
  check(has(name), name, "is missing");
  const Entry& entry = entries_.at(name);
  check(entry.type == type_code<T>(), name, "has the wrong type");
  auto fits = [](uint32_t side, int wanted) { return side <= kLongestSide && (wanted == kAny || int(side) == wanted); };
  check(fits(entry.rows, rows) && fits(entry.columns, columns), name, "has the wrong shape");
  uint64_t count = uint64_t{entry.rows} * entry.columns;
  check(entry.offset % kCacheLine == 0 && entry.offset <= size_ && count <= (size_ - entry.offset) / sizeof(T), name,
        "lies outside the file");
  const T* data = reinterpret_cast<const T*>(file_ + entry.offset);
  if constexpr (std::is_same_v<T, float>) {
    check(std::all_of(data, data + count, [](float value) { return std::isfinite(value); }), name, "is not finite");
  }
  return {data, int(entry.rows), int(entry.columns)};
}

template Tensor<int8_t> Tensors::matrix(const std::string&, int, int) const;
template Tensor<int32_t> Tensors::matrix(const std::string&, int, int) const;
template Tensor<float> Tensors::matrix(const std::string&, int, int) const;
template Tensor<uint64_t> Tensors::matrix(const std::string&, int, int) const;

}  // namespace ladder
