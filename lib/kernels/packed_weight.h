#pragma once

#include <algorithm>
#include <optional>

#include "kernels/quantized.h"
#include "tensor/workspace.h"

namespace stagecoach {

/// The right factor of a forward product, [inputs, outputs], held as panels.
class PackedWeight {
 public:
  /// Panels are a multiple of this many words deep, which is what AMX takes at once.
  static constexpr size_t kWordGrain = 16;

  PackedWeight() = default;
  /// `holding` is the type of the numbers in the panels. They are unset until `fill`.
  PackedWeight(size_t inputs, size_t outputs, Precision holding, BufferPool* pool);

  static size_t bytes_for(size_t inputs, size_t outputs, Precision holding);
  /// The same for codes.
  PackedWeight(size_t inputs, size_t outputs, Coding coding, BufferPool* pool);
  static size_t bytes_for(size_t inputs, size_t outputs, Coding coding);

  void fill(const Threads& threads, Factor weight);

  /// In place of `fill`, for codes as a checkpoint has them, on memory that `clear` has zeroed. `outputs` lie in one
  /// panel, and each has a row of `codes`, with zeros to the end of its last group. `scale_at` is given such a row's
  /// index and a block's first input.
  void set_codes(Range outputs, ConstMatrix codes, FunctionRef<float(size_t row, size_t input)> scale_at);
  void clear() { std::ranges::fill(words_.floats(), 0.0F); }

  std::span<const std::byte> bytes() const { return words_.bytes(); }
  bool empty() const { return words_.empty(); }
  size_t inputs() const { return inputs_; }
  size_t outputs() const { return outputs_; }
  Precision holding() const { return holding_; }
  bool quantized() const { return coding_.has_value(); }

  /// The words for `inputs`, which start at a word's start, of the panel that has column `output`.
  ConstMatrix panel(size_t output, Range inputs) const;

  Codes codes(size_t output, Range inputs) const;
  /// As `pack_right`, for the transpose of up to kPanelCols inputs of one panel. `scratch` has kPanelCols^2 floats.
  void pack_transpose(Precision precision, Range inputs, Range outputs, float* scratch, Matrix words) const;

  /// The numbers for a band of one panel of it, or of its transpose if `backwards`, as floats in `scratch`. That has
  /// (kBandDepth + kPanelCols) * kPanelCols floats.
  Factor numbers(Range depth, Range cols, bool backwards, float* scratch) const;

  /// Writes the weight's numbers for `inputs` and `outputs`, as they are held, or from codes as floats. `to` is
  /// [outputs, inputs] if `transposed`, and [inputs, outputs] if not.
  void read(Range inputs, Range outputs, bool transposed, AnyOutput to) const;

 private:
  size_t panel_words() const {
    return quantized() ? ceil_div(inputs_, kGroupInputs) * group_words(coding_.value())
                       : round_up(words_for(holding_, inputs_), kWordGrain);
  }
  void quantize(const Threads& threads, Factor weight);
  void decode(Range inputs, Range outputs, bool transposed, Matrix to) const;
  /// That transpose as plain numbers, in `scratch`.
  Factor unpack(Range inputs, Range outputs, float* scratch) const;

  size_t inputs_ = 0;
  size_t outputs_ = 0;
  Precision holding_ = Precision::kF32;
  std::optional<Coding> coding_;
  /// [panels * panel_words, kPanelCols]
  Tensor words_;
};

}  // namespace stagecoach
