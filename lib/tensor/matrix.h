#pragma once

#include <type_traits>

#include "tensor/dtype.h"

namespace stagecoach {

/// A view of row-major floats. `stride` is the distance between rows, so a view may be some columns of another.
template <typename Float>
struct MatrixView {
  Float* data = nullptr;
  size_t rows = 0;
  size_t cols = 0;
  size_t stride = cols;

  bool empty() const { return data == nullptr; }
  Float* row(size_t index) const { return data + index * stride; }
  MatrixView slice_rows(Range range) const { return {row(range.begin), range.size(), cols, stride}; }
  MatrixView slice_cols(Range range) const { return {data + range.begin, rows, range.size(), stride}; }
  operator MatrixView<const float>() const { return {data, rows, cols, stride}; }
};

using Matrix = MatrixView<float>;
using ConstMatrix = MatrixView<const float>;

/// A view of F32, BF16 or F16 numbers.
template <typename Byte>
struct AnyView {
  Byte* data = nullptr;
  Dtype dtype = Dtype::kF32;
  size_t rows = 0;
  size_t cols = 0;
  size_t stride = 0;

  AnyView() = default;
  AnyView(Byte* data, Dtype dtype, size_t rows, size_t cols, size_t stride)
      : data(data), dtype(dtype), rows(rows), cols(cols), stride(stride) {}
  template <typename Float>
  AnyView(MatrixView<Float> floats)
      : AnyView(reinterpret_cast<Byte*>(floats.data), Dtype::kF32, floats.rows, floats.cols, floats.stride) {}
  template <typename Other>
  AnyView(AnyView<Other> other) : AnyView(other.data, other.dtype, other.rows, other.cols, other.stride) {}

  bool empty() const { return data == nullptr; }
  Byte* row(size_t index) const { return data + index * stride * size_of(dtype); }
  AnyView slice_rows(Range range) const { return {row(range.begin), dtype, range.size(), cols, stride}; }
  AnyView slice_cols(Range range) const {
    return {data + range.begin * size_of(dtype), dtype, rows, range.size(), stride};
  }
  /// Only for F32.
  auto floats() const {
    using Float = std::conditional_t<std::is_const_v<Byte>, const float, float>;
    return MatrixView<Float>{reinterpret_cast<Float*>(data), rows, cols, stride};
  }
};

using AnyMatrix = AnyView<const std::byte>;
using AnyOutput = AnyView<std::byte>;

}  // namespace stagecoach
