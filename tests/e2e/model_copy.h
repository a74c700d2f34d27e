#pragma once

#include "e2e/weights.h"

namespace stagecoach::test {

/// A copy of an oracle's model or adapter, to edit.
class FolderCopy {
 public:
  /// `original` is such as "llama/model".
  explicit FolderCopy(std::string_view original);

  const fs::path& path() const { return scratch_.path(); }
  const Scratch& scratch() const { return scratch_; }

  /// Sets these keys of its config.json, or of its adapter_config.json.
  void set(const Json& keys) const;
  /// Writes its safetensors file again, from `tensors` and `shapes`.
  void save() const;

  Weights tensors;
  std::map<std::string, std::vector<size_t>> shapes;

 private:
  Scratch scratch_;
  std::string prefix_;
};

}  // namespace stagecoach::test
