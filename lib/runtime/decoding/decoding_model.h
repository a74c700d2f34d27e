#pragma once

#include <optional>
#include <string>

#include "cluster/hosts.h"
#include "plan/decoding_layout.h"
#include "runtime/decoding/stages.h"
#include "runtime/hosted_model.h"

namespace stagecoach {

struct DecodingRequest {
  size_t base_bits = 0;
  /// Of random weights.
  std::uint64_t seed = 0;
  /// Otherwise the budget decides.
  std::optional<size_t> replicas{};
  /// The longest sequence, and what the caller will hold beside the model.
  size_t longest = 0;
  size_t held_bytes = 0;
  /// One copy is enough, so the ranks of the others load nothing.
  bool one_copy = false;
};

/// A model that is only run forwards, on all ranks: as copies, as a pipeline, or as copies of a pipeline.
class DecodingModel {
 public:
  /// Every rank calls it. `source` must outlive it. Throws an `InputError` if the model does not fit.
  DecodingModel(World& world, const HostSurvey& survey, const ModelSource& source, const DecodingRequest& request);

  const Mesh& mesh() const { return plan_.mesh; }
  DecodingStages& stages() { return stages_; }
  /// What this rank has for caches and activations. Nothing if it has loaded no weights.
  std::optional<size_t> free_bytes() const { return free_bytes_; }
  /// How it is spread, in words. Empty if each rank has a copy.
  std::string describe() const;

 private:
  DecodingPlan plan_;
  HostedModel hosted_;
  DecodingStages stages_;
  std::optional<size_t> free_bytes_;
};

}  // namespace stagecoach
