#pragma once

#include <memory>
#include <span>

#include "model/layers/head.h"
#include "model/layers/sequence_head.h"
#include "model/rope_tables.h"

namespace stagecoach {

using Layers = std::span<const std::unique_ptr<Layer>>;

/// Every layer of a model. They hold no weights until a rank allocates the ones that are its own.
class Model {
 public:
  /// Throws an `InputError` if a LoRA target names no module.
  Model(ModelSpec spec, ModelOptions options);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  const ModelSpec& spec() const { return spec_; }
  const ModelOptions& options() const { return options_; }
  Layers layers() const { return layers_; }
  Layers layers(Range range) const { return layers().subspan(range.begin, range.size()); }
  /// The head's slices, which are the last layers.
  Layers head_layers() const { return layers().subspan(spec_.layers() - 1); }
  // The last layer, which is one of the two.
  Head& head() const { return dynamic_cast<Head&>(*layers_.back()); }
  SequenceHead& sequence_head() const { return dynamic_cast<SequenceHead&>(*layers_.back()); }

  size_t sum_over_parameters(FunctionRef<size_t(const Parameter&)> measure) const;
  size_t count_parameters(Role role) const;
  /// Without adapters.
  size_t own_parameters() const { return count_parameters(Role::kTrained) + count_parameters(Role::kFrozen); }
  size_t trained_parameters() const { return count_parameters(Role::kTrained) + count_parameters(Role::kAdapter); }
  /// The modules of a block that LoRA adapts, and any tables.
  std::vector<std::string> adapted_modules() const;
  bool adapts_experts() const { return options_.lora && options_.lora->lists(kExpertsTarget); }
  /// What every rank holds, whichever layers it has.
  size_t shared_bytes() const { return rope_.memory_bytes(); }

 private:
  ModelSpec spec_;
  ModelOptions options_;
  RopeTables rope_;
  std::vector<std::unique_ptr<Layer>> layers_;
};

/// "embedding", "attention 3", "MLP 3", and "head", or "head 3" if that has several slices.
std::string layer_name(const ModelSpec& spec, size_t index, size_t head_slices = 1);

/// Of the layer's adapters, or else of its own weights, as they are stored.
std::uint64_t hash_weights(const Layer& layer, bool adapters);

/// Combines `hash_weights` of every layer, in order.
std::uint64_t combine_hashes(std::span<const std::uint64_t> layers);

}  // namespace stagecoach
