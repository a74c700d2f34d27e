#pragma once

#include <optional>

#include "base/console.h"
#include "base/file.h"
#include "tensor/dtype.h"

namespace stagecoach {

enum class ExportFormat : std::uint8_t { kHuggingFace, kGguf };

struct ExportRequest {
  /// A run's folder, for its newest whole snapshot; one snapshot; or the folder of a model or an adapter.
  fs::path from;
  fs::path out;
  Dtype dtype = Dtype::kF32;
  /// For LoRA: where the base model is, if it has moved.
  std::string base_model;
  /// As `FolderRules::ignored`.
  std::vector<std::string> ignored;
  /// If absent, the extension of `out` decides.
  std::optional<ExportFormat> format;
  /// For GGUF: q8_0 in place of `dtype`.
  bool quantized = false;
};

/// Makes a Hugging Face folder or a GGUF file, in one process that holds one layer at a time.
void export_snapshot(const Console& console, const ExportRequest& request);

}  // namespace stagecoach
