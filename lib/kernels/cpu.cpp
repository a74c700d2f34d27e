#include "kernels/cpu.h"

#include <cblas.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>

#include "base/architecture.h"
#include "base/strings.h"

namespace stagecoach {

std::string blas_kernel_name() { return openblas_get_corename(); }

std::optional<std::string> better_blas_kernel() {
  constexpr std::array kOldKernels{"prescott", "katmai",    "core2",  "penryn", "dunnington",  "nehalem",
                                   "atom",     "barcelona", "bobcat", "nano",   "sandybridge", "opteron"};
  constexpr std::array kAvx2Kernels{"haswell", "zen", "excavator"};
  const std::string name = lower_case(blas_kernel_name());
  const bool old = std::ranges::count(kOldKernels, name) > 0;
  if ((hwy::SupportedTargets() & HWY_AVX3) != 0 && (old || std::ranges::count(kAvx2Kernels, name) > 0)) {
    return "SkylakeX";
  }
  if ((hwy::SupportedTargets() & HWY_AVX2) != 0 && old) return "Haswell";
  return std::nullopt;
}

// Highway has several names for NEON, by extensions that the loops do not use.
std::string simd_name() { return kArm ? "NEON" : hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()); }

bool outruns_floats(Engine int8) { return int8 != Engine::kWideCodes || !(kArm || simd_name().starts_with("AVX3")); }

void for_each_instruction_set(FunctionRef<void()> body) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace stagecoach
