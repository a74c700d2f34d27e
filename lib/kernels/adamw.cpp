#include "kernels/adamw.h"

#include <array>
#include <cmath>
#include <numeric>

#include "base/random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/adamw.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

void update_range(const AdamWStep& step, AdamWState state, Range range) {
  const auto constant = [](double value) HWY_ATTR { return splat(static_cast<float>(value)); };
  const auto power = static_cast<double>(step.step);
  const Vec scale = constant(step.gradient_scale);
  const Vec kept = constant(1 - step.learning_rate * step.weight_decay);
  const Vec rate = constant(step.learning_rate / (1 - std::pow(step.beta1, power)));
  const Vec correction = constant(1 / std::sqrt(1 - std::pow(step.beta2, power)));
  const Vec first_gain = constant(1 - step.beta1);
  const Vec second_gain = constant(1 - step.beta2);
  const Vec epsilon = constant(step.epsilon);
  float* weights = &state.weights[range.begin];
  float* gradients = &state.gradients[range.begin];
  float* firsts = &state.first_moments[range.begin];
  float* seconds = &state.second_moments[range.begin];
  for_vectors(range.size(), [&](auto v) HWY_ATTR {
    const Vec gradient = hn::Mul(v.load(gradients), scale);
    const Vec first = hn::MulAdd(hn::Sub(gradient, v.load(firsts)), first_gain, v.load(firsts));
    const Vec second = hn::MulAdd(hn::MulSub(gradient, gradient, v.load(seconds)), second_gain, v.load(seconds));
    const Vec direction = hn::Div(first, hn::MulAdd(hn::Sqrt(second), correction, epsilon));
    v.store(hn::NegMulAdd(direction, rate, hn::Mul(v.load(weights), kept)), weights);
    v.store(first, firsts);
    v.store(second, seconds);
    v.store(splat(0), gradients);
  });
}

constexpr size_t kCodeWords = kMomentBlockWords - 1;

template <bool kSecond>
void decode_block(const float* block, float* moments) {
  const Vec largest = splat(block[kCodeWords]);
  for (WholeVector v{0}; v.at < kCodeWords; v.at += kLanes) {
    auto word = hn::BitCast(kWords, v.load(block));
    for (size_t byte = 0; byte < 4; ++byte, word = hn::ShiftRight<8>(word)) {
      const Vec code =
          hn::ConvertTo(kFloats, hn::BitCast(hn::RebindToSigned<Floats>(), hn::And(word, hn::Set(kWords, 255))));
      const Vec root =
          kSecond ? hn::Mul(code, splat(1.0F / 255)) : hn::Mul(hn::Sub(code, splat(127)), splat(1.0F / 127));
      const Vec square = hn::Mul(root, hn::Abs(root));
      v.store(hn::Mul(kSecond ? hn::Mul(square, square) : square, largest), moments + byte * kCodeWords);
    }
  }
}

template <bool kSecond>
void encode_block(const float* moments, std::uint64_t seed, size_t first, float* block) {
  Vec most = splat(0);
  for (WholeVector v{0}; v.at < kMomentBlock; v.at += kLanes) most = hn::Max(most, hn::Abs(v.load(moments)));
  const Vec inverse = splat(1 / (block[kCodeWords] = std::max(max_of(most), 1e-36F)));
  for (WholeVector v{0}; v.at < kCodeWords; v.at += kLanes) {
    auto word = hn::Zero(kWords);
    for (size_t byte = 4; byte-- > 0;) {
      const Vec moment = v.load(moments + byte * kCodeWords);
      const Vec root = hn::Sqrt(hn::Mul(hn::Abs(moment), inverse));
      // A second moment of 0 under a first that is not would make a huge step.
      const Vec exact = kSecond ? hn::Max(hn::Mul(hn::Sqrt(root), splat(255)), splat(1))
                                : hn::MulAdd(hn::CopySign(root, moment), splat(127), splat(127));
      const Vec below = hn::Floor(exact);
      const auto up =
          hn::Lt(hn::Mul(random_lanes(seed, first + byte * kCodeWords + v.at), splat(0x1p-24F)), hn::Sub(exact, below));
      const Vec code = hn::Min(hn::Max(hn::Add(below, hn::IfThenElseZero(up, splat(1))), splat(0)), splat(255));
      word = hn::Or(hn::ShiftLeft<8>(word), hn::BitCast(kWords, hn::NearestInt(code)));
    }
    v.store(hn::BitCast(kFloats, word), block);
  }
}

void update_8bit_range(const AdamWStep& step, AdamWState state, Range range) {
  constexpr size_t kRun = 16 * kMomentBlock;
  std::array<float, kRun> firsts;
  std::array<float, kRun> seconds;
  const RandomKey key(step.step);
  for (size_t start = range.begin; start < range.end; start += kRun) {
    const size_t count = run_from(start, kRun, range.end).size();
    const auto word_of = [&](size_t at) { return (start + at) / kMomentBlock * kMomentBlockWords; };
    for (size_t at = 0; at < count; at += kMomentBlock) {
      decode_block<false>(&state.first_moments[word_of(at)], &firsts[at]);
      decode_block<true>(&state.second_moments[word_of(at)], &seconds[at]);
    }
    update_range(step, {state.weights.subspan(start), state.gradients.subspan(start), firsts, seconds}, {0, count});
    std::fill(firsts.begin() + count, firsts.end(), 0.0F);
    std::fill(seconds.begin() + count, seconds.end(), 0.0F);
    for (size_t at = 0; at < count; at += kMomentBlock) {
      encode_block<false>(&firsts[at], key.bits(0), state.first + start + at, &state.first_moments[word_of(at)]);
      encode_block<true>(&seconds[at], key.bits(1), state.first + start + at, &state.second_moments[word_of(at)]);
    }
  }
}

/// Floats carry only short runs; the runs add up in double.
double sum_squares(std::span<const float> values) {
  constexpr size_t kRun = 256;
  double total = 0;
  for (size_t at = 0; at < values.size(); at += kRun) {
    Vec sum = splat(0);
    for_vectors(std::min(kRun, values.size() - at), [&](auto v) HWY_ATTR {
      const Vec value = v.load(&values[at]);
      sum = hn::MulAdd(value, value, sum);
    });
    total += sum_of(sum);
  }
  return total;
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {
namespace {

constexpr size_t kGrain = 4096;

}  // namespace

HWY_EXPORT(update_range);
HWY_EXPORT(update_8bit_range);
HWY_EXPORT(sum_squares);

void adamw_update(const Threads& threads, const AdamWStep& step, AdamWState state) {
  threads.for_ranges(state.weights.size(), kGrain, [&](Range range) {
    HWY_DYNAMIC_DISPATCH(update_range)(step, state, range);
  });
}

void adamw_8bit_update(const Threads& threads, const AdamWStep& step, AdamWState state) {
  threads.for_ranges(state.weights.size(), kGrain, [&](Range range) {
    HWY_DYNAMIC_DISPATCH(update_8bit_range)(step, state, range);
  });
}

double sum_of_squares(const Threads& threads, std::span<const float> values) {
  std::array<double, 256> sums{};
  const size_t parts = std::min(sums.size(), ceil_div(values.size(), kGrain));
  threads.for_ranges(parts, 1, [&](Range mine) {
    for (size_t part = mine.begin; part < mine.end; ++part) {
      const Range range = share(values.size(), parts, part);
      sums[part] = HWY_DYNAMIC_DISPATCH(sum_squares)(values.subspan(range.begin, range.size()));
    }
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace stagecoach
#endif
