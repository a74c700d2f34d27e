#pragma once

#include "base/file.h"
#include "report/console.h"
#include "tensor/dtype.h"

namespace stagecoach {

struct ExportRequest {
  /// A run's folder, for its newest whole snapshot, or one snapshot.
  fs::path from;
  fs::path out;
  Dtype dtype = Dtype::kF32;
  /// For LoRA: where the base model is, if it has moved.
  std::string base_model;
};

/// Makes a Hugging Face folder from a snapshot, in one process that holds one layer at a time.
void export_snapshot(const Console& console, const ExportRequest& request);

}  // namespace stagecoach
