#pragma once

#include "formats/adapter_contents.h"
#include "model/parameter.h"

namespace stagecoach {

/// An adapter that is added to a model's weights as they are read.
class MergedAdapter {
 public:
  MergedAdapter(AdapterContents contents, const ModelSpec& spec);

  const AdapterContents& contents() const { return contents_; }
  /// Whether it has all of the parameter's values, so that the model's own need not be read.
  bool replaces(const Parameter& parameter) const;
  /// To a parameter that is F32. The sums have the same bits on any CPU, since a resume compares them.
  void add_to(Parameter& parameter, const Threads& threads) const;
  std::uint64_t fingerprint() const;
  /// Whether its tensors are those of that file.
  bool holds(const fs::path& weights) const;

 private:
  std::string key_of(const NamedTensor& tensor) const { return without_prefix(tensor.name, prefix_); }
  /// A vector is one row.
  Tensor read(const std::string& name) const;
  /// The two whose product is the update: one with the weight's rows, and one with its columns.
  std::pair<Tensor, Tensor> factors_of(const AdapterContents::Update& update, const NamedTensor& tensor) const;
  std::pair<Tensor, Tensor> expert_factors(const AdapterContents::Update& update, const NamedTensor& tensor) const;

  AdapterContents contents_;
  /// The model's `optional_prefix`.
  std::string prefix_;
  /// Those of fused experts, from the first expert to the last.
  mutable std::map<std::string, Tensor> kept_;
};

}  // namespace stagecoach
