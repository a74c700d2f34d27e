#pragma once

#include "cluster/hosts.h"
#include "data/dataset.h"
#include "formats/model_settings.h"

namespace stagecoach {

/// What a command that generates text needs of the user's settings.
struct InferenceSettings {
  ModelSettings model;
  /// The records to answer, and the chat template and system turn, which also serve without records.
  DataOptions data;
  HostSettings hosts;
  /// Records that are answered together, over all ranks.
  std::optional<size_t> batch_size{};
  /// As `choose_labels` takes it.
  std::string labels = "auto";
  /// Otherwise the memory budget decides.
  std::optional<size_t> replicas{};
};

}  // namespace stagecoach
