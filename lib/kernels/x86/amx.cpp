#include "kernels/x86/amx.h"

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

#include "base/error.h"
#include "kernels/x86/amx_tiles.h"

namespace stagecoach {
namespace {

/// As `ldtilecfg` reads it.
struct alignas(64) TileConfig {
  std::array<std::uint8_t, 16> palette{1};
  std::array<std::uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
  std::array<std::uint8_t, 16> rows{};

  bool operator==(const TileConfig&) const = default;
};

// GCC 12's intrinsics do not tell the compiler which memory they use.
struct Amx {
  static void set_rows(size_t upper_rows, size_t lower_rows) {
    const auto upper = static_cast<std::uint8_t>(upper_rows);
    const auto lower = static_cast<std::uint8_t>(lower_rows);
    const TileConfig wanted{.rows = {upper, upper, lower, lower, upper, lower, 16, 16}};
    // Reading it is much quicker than loading it, and oneDNN may have changed it.
    TileConfig current;
    asm volatile("sttilecfg %0" : "=m"(current));
    if (current != wanted) asm volatile("ldtilecfg %0" : : "m"(wanted));
  }
  template <int kTile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }
  template <int kTile>
  static void load(const float* from, size_t stride) {
    asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kTile>
  static void stream(const float* from, size_t stride) {
    asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kTile>
  static void store(float* to, size_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kSums, int kLeft, int kRight>
  static void add_product() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  }
};

}  // namespace

bool has_amx() {
  constexpr unsigned kTilesAndBf16 = 1U << 24 | 1U << 22;
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  static const bool kGranted = [] {
    std::array<unsigned, 4> registers{};
    auto& [a, b, c, d] = registers;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (d & kTilesAndBf16) == kTilesAndBf16 &&
           syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  }();
  return kGranted;
}

void amx_multiply_panel(const PanelProduct& product) {
  if (!has_amx()) throw Error("this CPU has no AMX");
  if (product.left.word_step != 1 && product.panel.rows > TileProduct<Amx>::kMostStagedWords) {
    throw Error("a transposed left factor of {} words is too deep for AMX", product.panel.rows);
  }
  Amx unit;
  TileProduct(unit, product).run();
}

double exercise_amx(size_t rounds) {
  if (!has_amx()) return 0;
  Amx::set_rows(16, 16);
  for (size_t round = 0; round < rounds; ++round) {
    Amx::add_product<0, 4, 6>();
    Amx::add_product<1, 4, 7>();
    Amx::add_product<2, 5, 6>();
    Amx::add_product<3, 5, 7>();
  }
  return static_cast<double>(rounds) * 4 * 2 * 16 * 16 * 32;
}

}  // namespace stagecoach
