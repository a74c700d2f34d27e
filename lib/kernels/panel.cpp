#include "kernels/panel.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/panel.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
/// Four floats from each fourth row.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_quarters(Tag tag, const float* from, size_t stride) {
  constexpr size_t kCount = hn::MaxLanes(Tag());
  if constexpr (kCount == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quarters(half, from + kCount / 2 * stride, stride), load_quarters(half, from, stride));
  }
}

/// A vector's count of rows of four words become four rows of a vector.
template <typename Tag>
HWY_INLINE void transpose_strip(Tag tag, const float* from, size_t from_stride, float* to, size_t to_stride) {
  const auto a = load_quarters(tag, from, from_stride);
  const auto b = load_quarters(tag, from + from_stride, from_stride);
  const auto c = load_quarters(tag, from + 2 * from_stride, from_stride);
  const auto d = load_quarters(tag, from + 3 * from_stride, from_stride);
  const auto low_ac = hn::InterleaveLower(tag, a, c);
  const auto low_bd = hn::InterleaveLower(tag, b, d);
  const auto high_ac = hn::InterleaveUpper(tag, a, c);
  const auto high_bd = hn::InterleaveUpper(tag, b, d);
  hn::StoreU(hn::InterleaveLower(tag, low_ac, low_bd), tag, to);
  hn::StoreU(hn::InterleaveUpper(tag, low_ac, low_bd), tag, to + to_stride);
  hn::StoreU(hn::InterleaveLower(tag, high_ac, high_bd), tag, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(tag, high_ac, high_bd), tag, to + 3 * to_stride);
}

/// Transposes whole strips of four columns, in the widest vectors that the rows fill, and returns how many columns that
/// did. The last rows overlap those before them.
template <typename Tag>
HWY_INLINE size_t transpose_strips(Tag tag, ConstMatrix from, Matrix to) {
  constexpr size_t kCount = hn::MaxLanes(Tag());
  if (from.rows < kCount) {
    if constexpr (kCount > 4) return transpose_strips(hn::Half<Tag>(), from, to);
    return 0;
  }
  const size_t cols = from.cols / 4 * 4;
  for (size_t next = 0; next < from.rows; next += kCount) {
    const size_t row = std::min(next, from.rows - kCount);
    for (size_t col = 0; col < cols; col += 4) {
      transpose_strip(tag, from.row(row) + col, from.stride, to.row(col) + row, to.stride);
    }
  }
  return cols;
}
#else
HWY_INLINE size_t transpose_strips(Floats /*tag*/, ConstMatrix /*from*/, Matrix /*to*/) { return 0; }
#endif

void transpose(ConstMatrix from, Matrix to) {
  for (size_t col = transpose_strips(kFloats, from, to); col < from.cols; ++col) {
    for (size_t row = 0; row < from.rows; ++row) std::memcpy(to.row(col) + row, from.row(row) + col, sizeof(float));
  }
}

// Two neighbouring words are a square of four numbers, which moves whole and is then transposed itself.
void transpose_squares(ConstMatrix from, Matrix to) {
#if HWY_TARGET == HWY_SCALAR
  for (size_t row = 0; row < 2 * from.rows; ++row) {
    for (size_t col = 0; col < from.cols; ++col) {
      std::memcpy(reinterpret_cast<Bf16*>(to.row(col / 2) + row) + col % 2,
                  reinterpret_cast<const Bf16*>(from.row(row / 2) + col) + row % 2, sizeof(Bf16));
    }
  }
#else
  const hn::Repartition<std::uint64_t, decltype(kFloats)> squares;
  const hn::Repartition<std::uint8_t, decltype(kFloats)> bytes;
  HWY_ALIGN static constexpr std::uint8_t kOrder[16] = {0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15};
  const auto order = hn::LoadDup128(bytes, kOrder);
  for (size_t row = 0; row < from.rows; row += kLanes / 2) {
    for (size_t col = 0; col < from.cols; col += 4) {
      const auto each_second_row = [&](size_t first) HWY_ATTR {
        const Vec words = load_quarters(kFloats, from.row(first) + col, from.stride / 2);
        return hn::BitCast(squares, hn::TableLookupBytes(hn::BitCast(bytes, words), order));
      };
      const auto even = each_second_row(row);
      const auto odd = each_second_row(row + 1);
      hn::StoreU(hn::BitCast(kFloats, hn::InterleaveLower(squares, even, odd)), kFloats, to.row(col / 2) + 2 * row);
      hn::StoreU(hn::BitCast(kFloats, hn::InterleaveUpper(squares, even, odd)), kFloats, to.row(col / 2 + 1) + 2 * row);
    }
  }
#endif
}

/// Words whose elements are neighbours in a row of `from`, or in a column.
enum class Pairing { kNone, kInRow, kInColumn };

template <typename Element>
HWY_FLATTEN void make_words(Pairing pairing, AnyMatrix from, Matrix to) {
  // The rows are too short for the CPU to see them coming.
  constexpr size_t kRowsAhead = 8;
  const auto source = [&](size_t row) { return reinterpret_cast<const Element*>(from.row(row)); };
  const size_t ahead = (from.cols > 256 ? 1 : kRowsAhead) * from.stride;
  const auto read = [&](auto v, const Element* in) HWY_ATTR {
    __builtin_prefetch(in + ahead + v.at);
    return v.load(in);
  };
  for (size_t row = 0; row < from.rows; row += pairing == Pairing::kInColumn ? 2 : 1) {
    const Element* in = source(row);
    if (pairing == Pairing::kNone) {
      float* out = to.row(row);
      for_vectors(from.cols, [&](auto v) HWY_ATTR { v.store(read(v, in), out); });
    } else if (pairing == Pairing::kInRow) {
      auto* out = reinterpret_cast<Bf16*>(to.row(row));
      if constexpr (std::is_same_v<Element, Bf16>) {
        std::memcpy(out, in, from.cols * sizeof(Bf16));
      } else {
        for_vectors(from.cols, [&](auto v) HWY_ATTR { v.store(read(v, in), out); });
      }
      if (from.cols % 2 == 1) std::memset(out + from.cols, 0, sizeof(Bf16));
    } else {
      const Element* next = row + 1 < from.rows ? source(row + 1) : nullptr;
      float* out = to.row(row / 2);
      for_vectors(from.cols,
                  [&](auto v) HWY_ATTR { v.store(pair_up(read(v, in), next ? read(v, next) : splat(0)), out); });
    }
  }
}

void make_words_of_any(Pairing pairing, AnyMatrix from, Matrix to) {
  with_any_element(from.dtype, [&]<typename Element>() { make_words<Element>(pairing, from, to); });
}

/// The same words, transposed. They pass through a tile that stays in the nearest cache.
void make_transposed_words(Pairing pairing, AnyMatrix from, Matrix to) {
  if (pairing == Pairing::kNone && from.dtype == Dtype::kF32) return transpose(from.floats(), to);
  constexpr size_t kTileRows = 16;
  constexpr size_t kTileCols = 128;
  HWY_ALIGN float tile[kTileRows * kTileCols];
  const size_t tall = pairing == Pairing::kInColumn ? 2 : 1;
  const size_t wide = pairing == Pairing::kInRow ? 2 : 1;
  for (size_t row = 0; row < from.rows; row += tall * kTileRows) {
    for (size_t col = 0; col < from.cols; col += wide * kTileCols) {
      const AnyMatrix part = from.slice_rows(run_from(row, tall * kTileRows, from.rows))
                                 .slice_cols(run_from(col, wide * kTileCols, from.cols));
      const Matrix words{tile, ceil_div(part.rows, tall), ceil_div(part.cols, wide), kTileCols};
      make_words_of_any(pairing, part, words);
      transpose(words, {to.row(col / wide) + row / tall, words.cols, words.rows, to.stride});
    }
  }
}

/// `depth_in_rows` is whether the summed dimension runs along the rows of `b.stored`. The words fill `rows` by `cols`.
void pack(Precision precision, Factor b, bool depth_in_rows, size_t rows, size_t cols, Matrix words) {
  const Pairing pairing = precision == Precision::kF32 ? Pairing::kNone
                          : depth_in_rows              ? Pairing::kInRow
                                                       : Pairing::kInColumn;
  (b.transposed ? make_transposed_words : make_words_of_any)(pairing, b.stored, words);
  for (size_t row = cols < words.cols ? 0 : rows; row < words.rows; ++row) {
    std::fill(words.row(row) + (row < rows ? cols : 0), words.row(row) + words.cols, 0.0F);
  }
}

void widen_pairs(ConstMatrix pairs, Matrix floats) {
  for (size_t row = 0; row < pairs.rows; ++row) {
    for (WholeVector v{0}; v.at < kPanelCols; v.at += kLanes) {
      const Vec words = v.load(pairs.row(row));
      v.store(half_of(words, 0), floats.row(2 * row));
      v.store(half_of(words, 1), floats.row(2 * row + 1));
    }
  }
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(pack);
HWY_EXPORT(transpose);
HWY_EXPORT(transpose_squares);
HWY_EXPORT(widen_pairs);

void pack_left(Precision precision, Factor a, Matrix words) {
  HWY_DYNAMIC_DISPATCH(pack)(precision, a, !a.transposed, a.rows(), words_for(precision, a.cols()), words);
}

void pack_right(Precision precision, Factor b, Matrix words) {
  HWY_DYNAMIC_DISPATCH(pack)(precision, b, b.transposed, words_for(precision, b.rows()), b.cols(), words);
}

void transpose_words(ConstMatrix from, Matrix to) { HWY_DYNAMIC_DISPATCH(transpose)(from, to); }

void transpose_pairs(ConstMatrix from, Matrix to) { HWY_DYNAMIC_DISPATCH(transpose_squares)(from, to); }

void widen_panel(ConstMatrix pairs, Matrix floats) { HWY_DYNAMIC_DISPATCH(widen_pairs)(pairs, floats); }

}  // namespace stagecoach
#endif
