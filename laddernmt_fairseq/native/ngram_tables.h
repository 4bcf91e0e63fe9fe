// The hash tables that hold the n-grams of two words or more. `decoding/ngram_file.py` writes and describes the first.
#pragma once

#include <algorithm>
#include <cstdint>

#include "tensors.h"

namespace ladder {

struct NgramWeights {
  float log_probability, backoff;
};

// It is odd, so different keys have different products.
constexpr uint64_t kHashMultiplier = 0x9E3779B97F4A7C15;

// Each cache line holds twelve n-grams, as 24 bits of their hash and a byte for each weight.
class PackedTable {
 public:
  PackedTable() = default;
  explicit PackedTable(const Tensors& file) {
    Tensor<int8_t> buckets = file.matrix<int8_t>("buckets", Tensors::kAny, sizeof(Bucket));
    homes_ = file.number("homes", 1, buckets.rows - 1);
    buckets_ = reinterpret_cast<const Bucket*>(buckets.data);
    last_ = buckets_ + buckets.rows - 1;
    const float* steps = file.vector<float>("steps", 2);
    steps_ = {steps[0], steps[1]};
  }

  void prefetch(uint64_t key) const {
    const Bucket* first = home(hash(key));
    __builtin_prefetch(first);
    __builtin_prefetch(first + 1);
  }

  bool find(uint64_t key, NgramWeights& weights) const {
    uint64_t hashed = hash(key);
    const Bucket* bucket = home(hashed);
    for (int further = bucket->further_buckets;; ++bucket, --further) {
      // Without a branch for each entry, the compiler compares several at once.
      uint32_t matches = 0;
      for (int place = 0; place < kEntries; ++place) {
        matches |= -uint32_t((bucket->entries[place] ^ uint32_t(hashed)) >> 8 == 0) & kBits[place];
      }
      if (matches) {
        int place = __builtin_ctz(matches);
        weights = {steps_.log_probability * uint8_t(bucket->entries[place]), steps_.backoff * bucket->backoffs[place]};
        return true;
      }
      if (!further || bucket == last_) return false;
    }
  }

 private:
  static constexpr int kEntries = 12;
  static constexpr uint32_t kBits[kEntries] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048};

  struct Bucket {
    uint32_t entries[kEntries];
    uint8_t backoffs[kEntries], further_buckets, unused[3];
  };
  static_assert(sizeof(Bucket) == 64);

  static uint64_t hash(uint64_t key) {
    key *= kHashMultiplier;
    return (key ^ key >> 32) * kHashMultiplier;
  }
  const Bucket* home(uint64_t hash) const { return buckets_ + ((hash >> 32) * homes_ >> 32); }

  uint64_t homes_ = 0;
  const Bucket *buckets_ = nullptr, *last_ = nullptr;
  NgramWeights steps_ = {};
};

// The table of exports up to format 4, and of some of format 5. Its entries are sorted by their whole hash. Each stands
// at its home or soon after, and a free place repeats the next entry.
class SortedTable {
 public:
  SortedTable() = default;
  explicit SortedTable(const Tensors& file) {
    Tensor<uint64_t> table = file.matrix<uint64_t>("table", Tensors::kAny, 2);
    longest_probe_ = file.number("longest_probe", 0, std::min(table.rows - 1, 1 << 16));
    homes_ = table.rows - longest_probe_;
    entries_ = reinterpret_cast<const Entry*>(table.data);
  }

  void prefetch(uint64_t key) const {
    const Entry* first = home(key * kHashMultiplier);
    __builtin_prefetch(first);
    __builtin_prefetch(first + kUsualProbe);
  }

  bool find(uint64_t key, NgramWeights& weights) const {
    uint64_t hash = key * kHashMultiplier;
    const Entry *entry = home(hash), *last = entry + longest_probe_;
    while (entry->hash < hash && entry < last) ++entry;
    weights = entry->weights;
    return entry->hash == hash;
  }

 private:
  static constexpr int kUsualProbe = 3;

  struct Entry {
    uint64_t hash;
    NgramWeights weights;
  };

  const Entry* home(uint64_t hash) const { return entries_ + ((hash >> 32) * homes_ >> 32); }

  int longest_probe_ = 0;
  uint64_t homes_ = 0;
  const Entry* entries_ = nullptr;
};

}  // namespace ladder
