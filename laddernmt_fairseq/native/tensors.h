// Reads a file of named matrices in place. `tensors.py` writes it, and describes the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the stored numbers are little-endian");

namespace ladder {

// Throws std::invalid_argument, which Python sees as a ValueError.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

template <class T>
struct Tensor {
  const T* data;
  int rows, columns;
};

// Checks each matrix, as the file is untrusted: it must lie inside the file, have the expected shape, and be finite.
class Tensors {
 public:
  static constexpr int kAny = -1;

  // The bytes must outlive all that is read from them.
  Tensors(const void* file, std::size_t size);

  bool has(const std::string& name) const { return entries_.count(name); }

  template <class T>
  Tensor<T> matrix(const std::string& name, int rows, int columns) const;

  template <class T>
  const T* vector(const std::string& name, int size) const {
    return matrix<T>(name, 1, size).data;
  }

  template <class T>
  T number(const std::string& name, T least, T most) const {
    T value = *vector<T>(name, 1);
    check(least <= value && value <= most, name, "is out of range");
    return value;
  }

  static void check(bool condition, const std::string& name, const char* fault) {
    if (!condition) throw std::invalid_argument(name + " " + fault);
  }

 private:
  struct Entry {
    char name[104];
    uint32_t type, rows, columns, unused;
    uint64_t offset;
  };

  const char* file_;
  std::size_t size_;
  std::map<std::string, Entry> entries_;
};

}  // namespace ladder
