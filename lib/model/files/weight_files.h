#pragma once

#include "model/files/folder_rules.h"
#include "model/files/safetensors.h"
#include "model/model.h"

namespace stagecoach {

/// A tensor of a wrapped model's other parts. It is valid as long as its `WeightFiles`.
struct PassedTensor {
  std::string name;
  const SafetensorsFile* file;
  const StoredTensor* stored;
};

/// The safetensors files of a Hugging Face folder or a `peft` adapter. Only their headers are held.
class WeightFiles {
 public:
  /// Whether the folder has a model's weights in a form that is read.
  static bool are_in(const fs::path& folder);
  /// Nothing if the folder has no weights. Weights in another format are an `InputError`.
  static std::optional<WeightFiles> of_model(const fs::path& folder, const FolderRules& rules = {});
  /// An adapter to train further. Throws an `InputError` unless it is plain LoRA with `lora`'s rank, alpha and targets.
  /// `lora` must train any tokens that it has.
  static WeightFiles of_adapter(const fs::path& folder, const LoraSettings& lora, const FolderRules& rules = {});

  fs::path folder() const { return folder_of(origin_); }

  /// The narrowest type that holds all of the model's matrices exactly.
  Dtype matrix_dtype() const;
  /// Of the names, shapes and first bytes of the tensors: a quick way to tell two copies apart.
  std::uint64_t fingerprint() const;

  /// Whether a head is stored beside the token table, with other numbers.
  bool has_own_head(const ModelSpec& spec) const;
  /// Warnings that name the tensors, and the safetensors files beside these, that `model` would leave unread.
  std::vector<std::string> unused(const Model& model) const;

  /// What an export copies unchanged.
  std::vector<PassedTensor> passed_on(const ModelSpec& spec) const;

  /// A token's row of the head.
  std::vector<float> head_row(const ModelSpec& spec, Token token) const;

  bool holds(const ModelSpec& spec, const Parameter& parameter) const {
    return look_for(spec, parameter.tensors.front()).has_value();
  }
  /// Throws an `InputError` unless each of the parameter's tensors is there, with its shape.
  void check(const ModelSpec& spec, const Parameter& parameter) const;
  void load(const ModelSpec& spec, Parameter& parameter) const;

 private:
  struct Found {
    const SafetensorsFile* file;
    const std::string* name;
    const StoredTensor* tensor;
  };

  WeightFiles(fs::path origin, const std::vector<fs::path>& paths, std::string absence_hint);
  /// By its name in the model, with or without the body's prefix.
  std::optional<Found> look_up(const ModelSpec& spec, const std::string& name) const;
  /// The same, but a tied table may go by the head's name.
  std::optional<Found> look_for(const ModelSpec& spec, const NamedTensor& tensor) const;
  Found find(const ModelSpec& spec, const NamedTensor& tensor) const;

  fs::path origin_;
  std::vector<SafetensorsFile> files_;
  /// Each tensor's file and stored name, by its name without what wrappers add.
  std::map<std::string, std::pair<size_t, std::string>> index_;
  /// What to do about a tensor that is missing.
  std::string absence_hint_;
};

}  // namespace stagecoach
