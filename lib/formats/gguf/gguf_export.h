#pragma once

#include "formats/gguf/tensors.h"
#include "formats/gguf/vocabulary.h"

namespace stagecoach {

/// Throws an `InputError` unless a new GGUF file can be written at `path`. Changes nothing.
void require_new_gguf(const fs::path& path);

/// A model as llama.cpp and Ollama load it.
class GgufExport {
 public:
  /// Reads no weights. Throws an `InputError` that names whatever llama.cpp would compute otherwise. `model` must
  /// outlive this.
  GgufExport(const Model& model, TextSource text, GgufType type, fs::path path);

  const std::vector<std::string>& warnings() const { return draft_.warnings; }
  /// Beside the GGUF file, with a name that no other file has.
  const fs::path& modelfile_path() const { return modelfile_path_; }

  /// Each file gets its name only when it is whole. `verify` runs after the last layer, and may throw to prevent that.
  void write(LayerWriter write_layer, FunctionRef<void()> verify);

 private:
  void place_modelfile();

  fs::path path_;
  GgufFamily family_;
  GgufTensors tensors_;
  GgufDraft draft_;
  std::string modelfile_;
  fs::path modelfile_path_;
};

}  // namespace stagecoach
