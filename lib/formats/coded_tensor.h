#pragma once

#include <string>

#include "formats/safetensors.h"
#include "kernels/packed_weight.h"
#include "model/spec.h"

namespace stagecoach {

// What a quantized weight's two tensors add to its name.
inline constexpr std::string_view kFp8Scales = "_scale_inv";
inline constexpr std::string_view kMxfp4Codes = "_blocks";
inline constexpr std::string_view kMxfp4Scales = "_scales";
inline constexpr std::string_view kFp8Dtype = "F8_E4M3";

struct FileTensor {
  const SafetensorsFile* file = nullptr;
  const std::string* name = nullptr;
  const StoredTensor* tensor = nullptr;
};

/// One matrix of [outputs, inputs], or a stack of them, that a checkpoint holds as codes and scales.
///
///   FP8     codes [..., outputs, inputs]              scales [..., blocks of outputs, blocks of inputs]
///   MXFP4   codes [..., outputs, inputs / 32, 16]     scales [..., outputs, inputs / 32], each 2^(byte - 127)
class CodedTensor {
 public:
  /// `shape` is [outputs, inputs], or [matrices, outputs, inputs]. Throws an `InputError` unless the tensors fit it.
  CodedTensor(const StoredCodes& scheme, FileTensor codes, FileTensor scales, const std::vector<size_t>& shape);

  size_t rows() const { return matrices_ * outputs_; }
  size_t inputs() const { return inputs_; }

  /// `rows` count through all the matrices. They become the outputs of `into` from `first_output` on.
  void read_codes(Range rows, PackedWeight& into, size_t first_output) const;
  /// `to` is [rows, inputs], or its transpose.
  void read_floats(Range rows, bool transposed, Matrix to) const;
  /// Of those rows' codes and scales.
  std::uint64_t hash_of(Range rows) const;

 private:
  /// Up to kPanelCols rows.
  struct Slab {
    /// Each row is padded with zeros to whole groups.
    Tensor words;
    /// [rows, blocks of inputs]
    Tensor scales;
  };
  Slab read_slab(Range rows) const;
  void read_scales(size_t first, std::span<float> into) const;

  Coding coding_;
  FileTensor codes_;
  FileTensor scales_;
  size_t matrices_;
  size_t outputs_;
  size_t inputs_;
  size_t block_rows_ = 1;
  size_t block_cols_ = kGroupInputs / 2;
};

}  // namespace stagecoach
