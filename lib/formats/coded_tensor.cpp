#include "formats/coded_tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"

namespace stagecoach {
namespace {

bool has_byte_scales(const StoredTensor& tensor) { return tensor.dtype_name == "U8" || tensor.dtype_name == "F8_E8M0"; }

/// A file checks the size only of a tensor of floats.
void require_layout(FileTensor found, bool right_type, const std::vector<size_t>& shape, Coding coding) {
  const StoredTensor& tensor = *found.tensor;
  size_t left = tensor.bytes.size();
  for (const size_t extent : shape) left = extent > 0 && left % extent == 0 ? left / extent : 0;
  const bool same = tensor.shape == shape || (tensor.shape.size() < 2 && std::ranges::max(shape) == 1);
  if (right_type && same && left == (tensor.dtype ? size_of(*tensor.dtype) : 1)) return;
  throw InputError("{}: \"{}\" is {} {} in {} bytes, but config.json asks for {}'s {}.", found.file->path().string(),
                   *found.name, tensor.dtype_name, format_shape(tensor.shape), tensor.bytes.size(), to_string(coding),
                   format_shape(shape));
}

}  // namespace

CodedTensor::CodedTensor(const StoredCodes& scheme, FileTensor codes, FileTensor scales,
                         const std::vector<size_t>& shape)
    : coding_(scheme.coding),
      codes_(codes),
      scales_(scales),
      matrices_(shape.size() > 2 ? shape.front() : 1),
      outputs_(shape[shape.size() - 2]),
      inputs_(shape.back()) {
  const bool fp8 = coding_ == Coding::kFp8;
  if (fp8) {
    block_rows_ = scheme.block_rows > 0 ? std::min(scheme.block_rows, outputs_) : outputs_;
    block_cols_ = scheme.block_cols > 0 ? std::min(scheme.block_cols, inputs_) : inputs_;
  }
  std::vector<size_t> scale_shape = shape;
  scale_shape[shape.size() - 2] = ceil_div(outputs_, block_rows_);
  scale_shape.back() = ceil_div(inputs_, block_cols_);
  std::vector<size_t> code_shape = fp8 ? shape : scale_shape;
  if (!fp8) code_shape.push_back(block_cols_ / 2);
  const bool whole_blocks = fp8 || inputs_ % block_cols_ == 0;
  require_layout(codes, whole_blocks && codes.tensor->dtype_name == (fp8 ? kFp8Dtype : "U8"), code_shape, coding_);
  require_layout(scales, has_byte_scales(*scales.tensor) || (fp8 && scales.tensor->dtype), scale_shape, coding_);
}

void CodedTensor::read_scales(size_t first, std::span<float> into) const {
  const StoredTensor& stored = *scales_.tensor;
  if (stored.dtype) {
    return scales_.file->read(stored.elements(first, into.size()), Dtype::kF32, std::as_writable_bytes(into));
  }
  std::vector<std::byte> exponents(into.size());
  scales_.file->read_bytes(stored, exponents, first);
  // The least, 2^-127, counts as 0.
  std::ranges::transform(exponents, into.begin(), [](std::byte exponent) {
    return std::bit_cast<float>(std::to_integer<std::uint32_t>(exponent) << 23);
  });
}

CodedTensor::Slab CodedTensor::read_slab(Range rows) const {
  const size_t row_bytes = inputs_ * bits_of(coding_) / 8;
  const size_t blocks = ceil_div(inputs_, block_cols_);
  const auto scale_row = [&](size_t row) {
    return row / outputs_ * ceil_div(outputs_, block_rows_) + row % outputs_ / block_rows_;
  };
  std::vector<std::byte> bytes(rows.size() * row_bytes);
  codes_.file->read_bytes(*codes_.tensor, bytes, rows.begin * row_bytes);
  const auto is_nan = [](std::byte code) { return (code & std::byte{0x7f}) == std::byte{0x7f}; };
  if (coding_ == Coding::kFp8 && std::ranges::count_if(bytes, is_nan) > 0) {
    throw InputError("{}: \"{}\" holds a NaN.", codes_.file->path().string(), *codes_.name);
  }
  std::vector<float> scales((scale_row(rows.end - 1) + 1 - scale_row(rows.begin)) * blocks);
  read_scales(scale_row(rows.begin) * blocks, scales);
  if (!std::ranges::all_of(scales, [](float scale) { return std::isfinite(scale); })) {
    throw InputError("{}: \"{}\" holds a scale that is not finite.", scales_.file->path().string(), *scales_.name);
  }

  Slab slab{Tensor({rows.size(), ceil_div(inputs_, kGroupInputs) * (group_words(coding_) - 1)}),
            Tensor({rows.size(), blocks})};
  for (size_t row = 0; row < rows.size(); ++row) {
    const AnyOutput words = slab.words.any_output();
    std::fill(std::copy_n(&bytes[row * row_bytes], row_bytes, words.row(row)), words.row(row + 1), std::byte{0});
    std::copy_n(&scales[(scale_row(rows.begin + row) - scale_row(rows.begin)) * blocks], blocks,
                slab.scales.matrix().row(row));
  }
  return slab;
}

void CodedTensor::read_codes(Range rows, PackedWeight& into, size_t first_output) const {
  for (size_t done = 0; done < rows.size();) {
    const size_t output = first_output + done;
    const size_t count = std::min(kPanelCols - output % kPanelCols, rows.size() - done);
    const Slab slab = read_slab({rows.begin + done, rows.begin + done + count});
    const ConstMatrix scales = slab.scales.matrix();
    into.set_codes({output, output + count}, slab.words.matrix(),
                   [&](size_t row, size_t input) { return scales.row(row)[input / block_cols_]; });
    done += count;
  }
}

void CodedTensor::read_floats(Range rows, bool transposed, Matrix to) const {
  PackedWeight levels(inputs_, kPanelCols, coding_, nullptr);
  Tensor floats({kPanelCols, inputs_});
  levels.clear();
  for (size_t done = 0; done < rows.size(); done += kPanelCols) {
    const Range some = run_from(done, kPanelCols, rows.size());
    const Slab slab = read_slab({rows.begin + some.begin, rows.begin + some.end});
    const Matrix part = transposed ? floats.matrix().slice_rows({0, some.size()}) : to.slice_rows(some);
    // The scales come afterwards, since a block may have any width.
    levels.set_codes({0, some.size()}, slab.words.matrix(), [](size_t, size_t) { return 1.0F; });
    levels.read({0, inputs_}, {0, some.size()}, true, part);
    for (size_t row = 0; row < part.rows; ++row) {
      for (size_t input = 0; input < inputs_; input += block_cols_) {
        const float scale = slab.scales.matrix().row(row)[input / block_cols_];
        for (float& weight : std::span(part.row(row) + input, std::min(block_cols_, inputs_ - input))) weight *= scale;
      }
    }
    if (transposed) transpose_words(part, to.slice_cols(some));
  }
}

std::uint64_t CodedTensor::hash_of(Range rows) const {
  Hasher hasher;
  for (size_t row = rows.begin; row < rows.end; row += kPanelCols) {
    const Slab slab = read_slab(run_from(row, kPanelCols, rows.end));
    hasher.add(slab.words.bytes());
    hasher.add(slab.scales.bytes());
  }
  return hasher.value();
}

}  // namespace stagecoach
