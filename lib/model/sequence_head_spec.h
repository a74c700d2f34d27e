#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "kernels/activation.h"

namespace stagecoach {

/// How the vectors of a sequence's tokens become one.
enum class Pooling : std::uint8_t { kFirst, kMax, kMean, kSumOverRoot, kMeanByPosition, kLast };

/// A linear layer of a sequence head, and what follows it. Its names are whole.
struct DenseSpec {
  /// One of sentence-transformers' modules is named "FOLDER/linear", and has a file of its own.
  std::string name;
  size_t outputs = 0;
  bool bias = true;
  bool dropout_before = false;
  bool tanh = false;
  std::optional<Activation> activation{};
  std::string norm{};

  /// Empty unless it has a file of its own.
  std::string folder() const { return folder_of(name); }
  /// The same, by the name of any tensor.
  static std::string folder_of(const std::string& name) { return name.substr(0, name.find('/') + 1); }
};

/// A head that gives one row for each sequence: a classifier's logits, or an embedding.
struct SequenceHeadSpec {
  /// Their results are put side by side.
  std::vector<Pooling> pooling;
  std::vector<DenseSpec> dense{};
  bool classifies = false;
  /// The row is scaled to length 1.
  bool unit_length = false;

  /// Whether a tensor is one of the dense layers'.
  bool owns(std::string_view tensor) const {
    const std::string_view module = tensor.substr(0, tensor.rfind('.'));
    return std::ranges::any_of(dense, [&](const DenseSpec& one) { return module == one.name || module == one.norm; });
  }
  size_t outputs(size_t width) const { return dense.empty() ? pooling.size() * width : dense.back().outputs; }
};

}  // namespace stagecoach
