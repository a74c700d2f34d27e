#include "kernels/band.h"

#include <array>
#include <bit>

#include "base/architecture.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/band.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

/// A bent function: Hadamard's matrix turns it into numbers of one size.
HWY_ALIGN constexpr std::array<float, kRunDepth> kSigns = [] {
  std::array<float, kRunDepth> signs{};
  for (size_t index = 0; index < kRunDepth; ++index) signs[index] = std::popcount(index / 8 & index) % 2 ? -1 : 1;
  return signs;
}();

/// Hadamard's steps between whole vectors.
template <size_t kCount>
HWY_INLINE void mix_vectors(Vec (&x)[kCount]) {
#pragma GCC unroll 6
  for (size_t step = 1; step < kCount; step *= 2) {
#pragma GCC unroll 16
    for (size_t low = 0; low < kCount; ++low) {
      if ((low & step) != 0) continue;
      const Vec sum = hn::Add(x[low], x[low + step]);
      x[low + step] = hn::Sub(x[low], x[low + step]);
      x[low] = sum;
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
/// One step, between lanes that are `step` apart. Multiplying by a sign is exact, fused or not.
HWY_INLINE Vec mix_lanes(Vec x, Vec partners, std::uint32_t step) {
  const auto later = hn::RebindMask(kFloats, hn::TestBit(hn::Iota(kWords, 0), hn::Set(kWords, step)));
  return hn::MulAdd(x, hn::IfThenElse(later, splat(-1), splat(1)), partners);
}
#endif

HWY_INLINE Vec mix_lanes(Vec x) {
#if HWY_TARGET != HWY_SCALAR
  x = mix_lanes(x, hn::Shuffle2301(x), 1);
  x = mix_lanes(x, hn::Shuffle1032(x), 2);
  if constexpr (kLanes > 4) x = mix_lanes(x, hn::SwapAdjacentBlocks(x), 4);
  if constexpr (kLanes > 8) x = mix_lanes(x, hn::ConcatLowerUpper(kFloats, x, x), 8);
#endif
  return x;
}

/// Compared as integers, so that a NaN is the largest, and reaches the scale.
HWY_INLINE Ints larger_size(Ints most, Vec x) { return hn::Max(most, hn::BitCast(kInts, hn::Abs(x))); }

/// What turns numbers up to `largest` into codes, and back.
struct Scaling {
  HWY_INLINE explicit Scaling(Ints largest) {
    const Vec size = hn::BitCast(kFloats, largest);
    const auto negligible = hn::Lt(size, splat(1e-30F));
    inverse = hn::IfThenZeroElse(negligible, hn::Div(splat(127), size));
    // The rotation made each factor 8 times as long.
    scale = hn::IfThenZeroElse(negligible, hn::Mul(size, splat(1.0F / (127 * 8))));
  }

  Vec inverse;
  Vec scale;
};

/// Adding this to a small number leaves the nearest integer, plus 128, in the sum's lowest byte.
constexpr float kRounder = 0x1.8p23F + 128;
constexpr std::uint32_t kRounderBits = 0x4b400000;

/// Words of unsigned codes, from four vectors that are `step` floats apart. Adds the codes to `total`, and with each
/// kRounderBits.
HWY_INLINE Ints code_words_of(const float* rotated, size_t step, Vec inverse, Ints& total) {
  Ints codes[4];
#pragma GCC unroll 4
  for (size_t byte = 0; byte < 4; ++byte) {
    codes[byte] =
        hn::BitCast(kInts, hn::Add(hn::Mul(hn::Load(kFloats, rotated + byte * step), inverse), splat(kRounder)));
    total = hn::Add(total, codes[byte]);
  }
  const Ints low = hn::Add(codes[0], hn::ShiftLeft<8>(codes[1]));
  const Ints high = hn::Add(hn::ShiftLeft<16>(codes[2]), hn::ShiftLeft<24>(codes[3]));
  return hn::Sub(hn::Add(low, high), ints_of(kRounderBits + (kRounderBits << 8)));
}

/// What the places of a band are multiplied by before Hadamard's matrix.
struct Multipliers {
  HWY_INLINE Multipliers(std::span<const float> balance, bool divide) {
    for (WholeVector v{0}; v.at < kBandDepth; v.at += kLanes) {
      v.store(hn::Load(kFloats, &kSigns[v.at % kRunDepth]), values);
    }
    for_vectors(balance.size(), [&](auto v) HWY_ATTR {
      const Vec size = v.load(balance.data(), 1);
      v.store(divide ? hn::Div(v.load(values), size) : hn::Mul(v.load(values), size), values);
    });
  }

  HWY_ALIGN float values[kBandDepth];
};

/// Where a band's words go, with a scale for each of its lines. Only the right factor has offsets.
struct Rounded {
  Matrix words;
  float* scales = nullptr;
  float* offsets = nullptr;
};

/// The right factor's codes are signed.
template <bool kRight>
HWY_INLINE void store_words(Ints words, float* to) {
  hn::StoreU(hn::BitCast(kFloats, kRight ? hn::Xor(words, ints_of(0x80808080)) : words), kFloats, to);
}

/// -128 times the sum of the signed codes, from `code_words_of`'s total over so many words.
HWY_INLINE Ints offset_of(Ints total, size_t words) {
  if constexpr (kArm) return hn::Zero(kInts);
  const auto added = static_cast<std::uint32_t>(4 * words * (kRounderBits + 128));
  return hn::ShiftLeft<7>(hn::Sub(ints_of(added), total));
}

/// The summed dimension runs along the rows of `from`, and each gives a row of words.
template <typename Element, bool kRight>
HWY_FLATTEN void round_rows(AnyMatrix from, const Multipliers& by, const Rounded& to) {
  constexpr size_t kVectors = kRunDepth / kLanes;
  // A row's scale takes long to arrive, so several are rotated before any is rounded.
  constexpr size_t kRowsAtOnce = 4;
  HWY_ALIGN float rotated[kRowsAtOnce][kBandDepth];
  const size_t words = code_words(from.cols);
  for (size_t first = 0; first < from.rows; first += kRowsAtOnce) {
    const size_t count = std::min(kRowsAtOnce, from.rows - first);
    Vec inverses[kRowsAtOnce];
    for (size_t row = 0; row < count; ++row) {
      const auto* in = reinterpret_cast<const Element*>(from.row(first + row));
      Ints most = hn::Zero(kInts);
      for (size_t start = 0; start < from.cols; start += kRunDepth) {
        const Element* run = in + start;
        Element padded[kRunDepth];
        if (from.cols - start < kRunDepth) {
          std::memset(padded, 0, sizeof(padded));
          run = static_cast<const Element*>(std::memcpy(padded, run, (from.cols - start) * sizeof(Element)));
        }
        Vec x[kVectors];
#pragma GCC unroll 16
        for (size_t j = 0; j < kVectors; ++j) {
          const WholeVector v{j * kLanes};
          if (v.at * sizeof(Element) % 64 == 0) __builtin_prefetch(in + start + kRowsAtOnce * from.stride + v.at);
          x[j] = mix_lanes(hn::Mul(v.load(run), v.load(by.values + start)));
        }
        mix_vectors(x);
#pragma GCC unroll 16
        for (size_t j = 0; j < kVectors; ++j) {
          most = larger_size(most, x[j]);
          hn::Store(x[j], kFloats, rotated[row] + start + j * kLanes);
        }
      }
      const Scaling scaling(hn::MaxOfLanes(kInts, most));
      inverses[row] = scaling.inverse;
      to.scales[first + row] = hn::GetLane(scaling.scale);
    }
    for (size_t row = 0; row < count; ++row) {
      Ints total = hn::Zero(kInts);
      for (size_t word = 0; word < words; word += kLanes) {
        const float* at = rotated[row] + word / kRunWords * kRunDepth + word % kRunWords;
        store_words<kRight>(code_words_of(at, kRunWords, inverses[row], total), to.words.row(first + row) + word);
      }
      if constexpr (kRight) {
        const Ints offset = hn::SumOfLanes(kInts, offset_of(total, words / kLanes));
        LastVector{first + row, 1}.store(hn::BitCast(kFloats, offset), to.offsets);
      }
    }
  }
}

/// The summed dimension runs down a vector of columns of `from`, and each gives a column of words.
template <typename Element, bool kRight, typename Columns>
HWY_INLINE void round_vector(AnyMatrix from, Columns columns, const Multipliers& by, const Rounded& to) {
  constexpr size_t kEighth = 8;
  HWY_ALIGN float rotated[kBandDepth * kLanes];
  Ints most = hn::Zero(kInts);
  const auto* in = reinterpret_cast<const Element*>(from.data);
  for (size_t start = 0; start < from.rows; start += kRunDepth) {
    Vec x[kEighth];
    for (size_t first = start; first < start + kRunDepth; first += kEighth) {
#pragma GCC unroll 8
      for (size_t j = 0; j < kEighth; ++j) {
        x[j] = splat(0);
        if (first + j >= from.rows) continue;
        // The next panel's columns.
        __builtin_prefetch(in + columns.at + kPanelCols, 0, 2);
        x[j] = hn::Mul(columns.load(in), splat(by.values[first + j]));
        in += from.stride;
      }
      mix_vectors(x);
#pragma GCC unroll 8
      for (size_t j = 0; j < kEighth; ++j) hn::Store(x[j], kFloats, rotated + (first + j) * kLanes);
    }
    for (size_t first = start; first < start + kEighth; ++first) {
#pragma GCC unroll 8
      for (size_t j = 0; j < kEighth; ++j) x[j] = hn::Load(kFloats, rotated + (first + j * kEighth) * kLanes);
      mix_vectors(x);
#pragma GCC unroll 8
      for (size_t j = 0; j < kEighth; ++j) {
        most = larger_size(most, x[j]);
        hn::Store(x[j], kFloats, rotated + (first + j * kEighth) * kLanes);
      }
    }
  }
  const Scaling scaling(most);
  const size_t words = code_words(from.rows);
  Ints total = hn::Zero(kInts);
  for (size_t word = 0; word < words; ++word) {
    const float* at = rotated + (word / kRunWords * kRunDepth + word % kRunWords) * kLanes;
    store_words<kRight>(code_words_of(at, kRunWords * kLanes, scaling.inverse, total), to.words.row(word) + columns.at);
  }
  columns.store(scaling.scale, to.scales);
  if constexpr (kRight) columns.store(hn::BitCast(kFloats, offset_of(total, words)), to.offsets);
}

/// For up to kPanelCols lines: the rows of `from`, or else its columns.
template <typename Element, bool kRight>
HWY_FLATTEN void round_lines(AnyMatrix from, bool in_rows, const Multipliers& by, const Rounded& to) {
  if (in_rows) return round_rows<Element, kRight>(from, by, to);
  for_vectors(from.cols, [&](auto columns) HWY_ATTR { round_vector<Element, kRight>(from, columns, by, to); });
}

template <bool kRight>
void round_any(AnyMatrix from, bool in_rows, const Multipliers& by, const Rounded& to) {
  with_any_element(from.dtype, [&]<typename Element>() { round_lines<Element, kRight>(from, in_rows, by, to); });
}

void round_right_band(Factor b, std::span<const float> balance, Matrix band) {
  const size_t words = code_words(b.rows());
  const Matrix codes = band.slice_rows({kBandHeadRows, kBandHeadRows + words});
  HWY_ALIGN float lines[kPanelCols * kBandWords];
  const Matrix by_row{lines, b.cols(), words, kBandWords};
  round_any<true>(b.stored, b.transposed, {balance, true},
                  {b.transposed ? by_row : codes, band.row(kScaleRow), band.row(kOffsetRow)});
  if (b.transposed) transpose_words(by_row, codes.slice_cols({0, b.cols()}));
  for (size_t row = 0; row < kBandHeadRows + words && b.cols() < kPanelCols; ++row) {
    std::fill(band.row(row) + b.cols(), band.row(row) + kPanelCols, 0.0F);
  }
}

/// From unsigned codes to the rows of a wide band.
void spill_left(Matrix words) {
  const Ints even_bytes = ints_of(0x00ff00ff);
  // Two unsigned codes fit if they add up to between 128 and 383, and then 128 more sets this bit of their half.
  const Ints fitting = ints_of(0x01000100);
  const Ints middle = ints_of(0x00800080);
  for (size_t index = 0; index < words.rows; ++index) {
    float* row = words.row(index);
    Ints totals = hn::Zero(kInts);
    std::uint64_t spills = 0;
    for (WholeVector v{0}; v.at < words.cols; v.at += kLanes) {
      const Ints bytes = hn::BitCast(kInts, v.load(row));
      const Ints even = hn::And(bytes, even_bytes);
      const Ints odd = hn::And(hn::ShiftRight<8>(bytes), even_bytes);
      const auto spilt = hn::Ne(hn::And(hn::Add(hn::Add(even, odd), middle), fitting), fitting);
      totals = hn::Add(totals, hn::Add(even, hn::IfThenElse(spilt, middle, odd)));
      const Ints codes = hn::Xor(bytes, ints_of(0x80808080));
      v.store(hn::BitCast(kFloats, hn::IfThenElse(spilt, hn::And(codes, even_bytes), codes)), row);
      v.store(hn::BitCast(kFloats, odd_bytes(codes)), row + kFirstSpillWord);
      std::uint64_t bits = 0;
      hn::StoreMaskBits(kInts, spilt, reinterpret_cast<std::uint8_t*>(&bits));
      spills |= bits << v.at;
    }
    std::memcpy(row + kSpillBitsWord, &spills, sizeof(spills));
    const std::int32_t halves = hn::GetLane(hn::SumOfLanes(kInts, totals));
    const std::int32_t sum = (halves & 0xffff) + (halves >> 16) - 4 * 128 * static_cast<std::int32_t>(words.cols);
    row[kRowOffsetWord] = std::bit_cast<float>(-128 * sum);
  }
}

void make_signed(Matrix words) {
  for (size_t row = 0; row < words.rows; ++row) {
    for (WholeVector v{0}; v.at < words.cols; v.at += kLanes) {
      store_words<true>(hn::BitCast(kInts, v.load(words.row(row))), words.row(row) + v.at);
    }
  }
}

void round_left_band(Factor a, std::span<const float> balance, LeftBand band) {
  const Multipliers by(balance, false);
  const size_t words = code_words(a.cols());
  HWY_ALIGN float lines[kBandWords * kPanelCols];
  for (size_t first = 0; first < a.rows(); first += kPanelCols) {
    const Factor part = a.slice(run_from(first, kPanelCols, a.rows()), {0, a.cols()});
    const Matrix codes{band.from_row(first).words, part.rows(), words, band.stride()};
    const Matrix by_column{lines, words, part.rows(), kPanelCols};
    round_any<false>(part.stored, !a.transposed, by, {a.transposed ? by_column : codes, band.scales + first});
    if (a.transposed) transpose_words(by_column, codes);
    if (band.wide) spill_left(codes);
    if (kArm && !band.wide) make_signed(codes);
  }
}

template <typename Element>
HWY_FLATTEN void find_sizes(Factor b, std::span<float> sizes) {
  // A row of zeros must not divide.
  constexpr float kLeast = 1e-12F;
  std::ranges::fill(sizes, kLeast);
  for (size_t row = 0; row < b.stored.rows; ++row) {
    const auto* in = reinterpret_cast<const Element*>(b.stored.row(row));
    if (b.transposed) {
      for_vectors(sizes.size(),
                  [&](auto v) HWY_ATTR { v.store(hn::Max(v.load(sizes.data()), hn::Abs(v.load(in))), sizes.data()); });
    } else {
      Vec most = splat(kLeast);
      for_vectors(b.stored.cols, [&](auto v) HWY_ATTR { most = hn::Max(most, hn::Abs(v.load(in))); });
      sizes[row] = max_of(most);
    }
  }
}

void find_any_sizes(Factor b, std::span<float> sizes) {
  with_any_element(b.stored.dtype, [&]<typename Element>() { find_sizes<Element>(b, sizes); });
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(round_right_band);
HWY_EXPORT(round_left_band);
HWY_EXPORT(find_any_sizes);

void round_right(Factor b, std::span<const float> balance, Matrix band) {
  HWY_DYNAMIC_DISPATCH(round_right_band)(b, balance, band);
}

void round_left(Factor a, std::span<const float> balance, LeftBand band) {
  HWY_DYNAMIC_DISPATCH(round_left_band)(a, balance, band);
}

void find_balance(Factor b, std::span<float> balance) { HWY_DYNAMIC_DISPATCH(find_any_sizes)(b, balance); }

}  // namespace stagecoach
#endif
