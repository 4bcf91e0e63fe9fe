#include "kernels.h"

#include <stdexcept>

#include "kernels/targets.h"

#ifdef LADDER_X86
#include <cpuid.h>
#endif
#ifdef __linux__
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace ladder {
namespace {

#ifdef LADDER_RECENT_X86
// Compilers' own tests do not all know these features.
struct Features {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  explicit Features(unsigned subleaf) { __get_cpuid_count(7, subleaf, &eax, &ebx, &ecx, &edx); }
};

bool has_avx_vnni() { return Features(1).eax >> 4 & 1; }

bool has_amx() {
#ifdef __linux__
  // A process must ask for the tile registers.
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return (Features(0).edx >> 24 & 3) == 3 && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}
#endif

#ifdef LADDER_ARM
bool has_dot_product() {
#ifdef __ARM_FEATURE_DOTPROD
  return true;
#else
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#endif
}
#endif

std::vector<const Kernels*> detect() {
  std::vector<const Kernels*> found;
#ifdef LADDER_X86
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
#ifdef LADDER_RECENT_X86
  if (avx512 && has_amx()) found.push_back(&kAmx);
#endif
  if (avx512 && __builtin_cpu_supports("avx512vnni")) found.push_back(&kAvx512Vnni);
#ifdef LADDER_RECENT_X86
  if (avx2 && has_avx_vnni()) found.push_back(&kAvxVnni);
#endif
  if (avx512) found.push_back(&kAvx512);
  if (avx2) found.push_back(&kAvx2);
#endif
#ifdef LADDER_ARM
  if (has_dot_product()) found.push_back(&kArmDot);
#endif
  found.push_back(&kPortable);
  return found;
}

}  // namespace

const std::vector<const Kernels*>& usable_kernels() {
  static const std::vector<const Kernels*> usable = detect();
  return usable;
}

const Kernels& find_kernels(const std::string& name) {
  for (const Kernels* kernels : usable_kernels()) {
    if (name.empty() || name == kernels->name) return *kernels;
  }
  throw std::invalid_argument("this processor cannot run the kernels " + name);
}

}  // namespace ladder
