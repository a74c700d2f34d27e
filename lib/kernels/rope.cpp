#include "kernels/rope.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rope.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

void rotate_row(const float* angles, size_t half, size_t head_dim, float sign, std::span<float> heads) {
  for (size_t start = 0; start < heads.size(); start += head_dim) {
    float* low = &heads[start];
    float* high = low + half;
    for_vectors(half, [&](auto v) HWY_ATTR {
      const Vec cosine = v.load(angles);
      const Vec sine = hn::Mul(v.load(angles + half), splat(sign));
      const Vec a = v.load(low);
      const Vec b = v.load(high);
      v.store(hn::NegMulAdd(b, sine, hn::Mul(a, cosine)), low);
      v.store(hn::MulAdd(a, sine, hn::Mul(b, cosine)), high);
    });
  }
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(rotate_row);

Tensor rope_table(std::span<const float> frequencies, size_t positions, float scale) {
  Tensor table({positions, 2 * frequencies.size()});
  for (size_t position = 0; position < positions; ++position) {
    float* row = table.matrix().row(position);
    for (size_t index = 0; index < frequencies.size(); ++index) {
      // The angle is rounded to a float, as it was when published models were trained.
      const float angle = static_cast<float>(position) * frequencies[index];
      row[index] = scale * std::cos(angle);
      row[frequencies.size() + index] = scale * std::sin(angle);
    }
  }
  return table;
}

void apply_rope(const Threads& threads, const Rope& rope, Sequences sequences, Rotation rotation, Matrix x) {
  const float sign = rotation == Rotation::kForward ? 1 : -1;
  threads.for_ranges(x.rows, 4, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const auto [sequence, position] = sequences.place(row);
      const ConstMatrix table =
          sequences.whole_length(sequence - sequences.first) > rope.long_after ? rope.long_table : rope.table;
      HWY_DYNAMIC_DISPATCH(rotate_row)
      (table.row(position), table.cols / 2, std::max(rope.head_dim, table.cols), sign, {x.row(row), x.cols});
    }
  });
}

}  // namespace stagecoach
#endif
