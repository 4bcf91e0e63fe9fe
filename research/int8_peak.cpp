// Prints one x86 core's peak rate of int8 multiply-adds for each instruction set that it has, with no memory traffic.
//
//   c++ -O2 research/int8_peak.cpp laddernmt_fairseq/native/{kernels,rows,kernels/*}.cpp -o peak && ./peak
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>

#include "../laddernmt_fairseq/native/kernels.h"

// Twelve independent sums hide each instruction's latency.
#define TWELVE(instructions) asm volatile(".irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions "\n.endr" ::)

// Without VNNI, the kernels add four pairs of products in 16 bits, and then widen them.
#define FOUR_PAIRS(mm)                                                                           \
  "vpmaddubsw %%" mm "14, %%" mm "15, %%" mm                                                     \
  "12\n"                                                                                         \
  ".rept 3\nvpmaddubsw %%" mm "14, %%" mm "15, %%" mm "13\nvpaddw %%" mm "13, %%" mm "12, %%" mm \
  "12\n"                                                                                         \
  ".endr\nvpmaddwd %%" mm "14, %%" mm "12, %%" mm "12\nvpaddd %%" mm "12, %%" mm "\\sum, %%" mm "\\sum"

// Returns billions of multiply-adds a second, in the best of many short trials.
template <class Step>
double peak(int multiply_adds, Step step) {
  constexpr int kSteps = 100'000;
  double shortest = 1e9;
  for (int trial = 0; trial < 500; ++trial) {
    auto start = std::chrono::steady_clock::now();
    for (int count = 0; count < kSteps; ++count) step();
    shortest = std::min(shortest, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return 1e-9 * multiply_adds * kSteps / shortest;
}

double amx_peak() {
  alignas(64) static unsigned char shapes[64] = {1};
  for (int tile = 0; tile < 8; ++tile) shapes[16 + 2 * tile] = 64, shapes[48 + tile] = 16;
  asm volatile("ldtilecfg %0" ::"m"(shapes));
  return peak(4 * 16 * 16 * 64, [] { asm volatile(".irp sum,0,1,2,3\ntdpbusd %%tmm6, %%tmm4, %%tmm\\sum\n.endr" ::); });
}

double peak_of(const std::string& kernels) {
  if (kernels == "amx") return amx_peak();
  if (kernels == "avx512_vnni") return peak(12 * 64, [] { TWELVE("vpdpbusd %%zmm14, %%zmm15, %%zmm\\sum"); });
  if (kernels == "avx_vnni") return peak(12 * 32, [] { TWELVE("%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\sum"); });
  if (kernels == "avx512") return peak(12 * 4 * 64, [] { TWELVE(FOUR_PAIRS("zmm")); });
  return peak(12 * 4 * 32, [] { TWELVE(FOUR_PAIRS("ymm")); });
}

int main() {
  for (const ladder::Kernels* kernels : ladder::usable_kernels()) {
    if (kernels != ladder::usable_kernels().back())
      std::printf("%s: %.0f GMAC/s\n", kernels->name, peak_of(kernels->name));
  }
}
