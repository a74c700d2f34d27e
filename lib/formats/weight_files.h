#pragma once

#include <set>

#include "formats/coded_tensor.h"
#include "formats/folder_rules.h"
#include "formats/fused_experts.h"
#include "formats/safetensors.h"
#include "model/model.h"

namespace stagecoach {

/// A tensor of a wrapped model's other parts, or of a pooler that an embedding model has no use for. It is valid as
/// long as its `WeightFiles`.
struct PassedTensor {
  std::string name;
  const SafetensorsFile* file;
  const StoredTensor* stored;
  /// An export is never quantized, so it has such a tensor in BF16.
  std::optional<CodedTensor> coded{};

  TensorHeading heading() const { return {name, stored->shape, Dtype::kBf16, coded ? nullptr : stored}; }
  void copy(FunctionRef<void(std::span<const std::byte>)> visit) const;
};

/// The safetensors files of a Hugging Face folder or a `peft` adapter. Only their headers are held.
class WeightFiles {
 public:
  /// `origin` names the files in messages, and `absence_hint` says what to do about a tensor that is missing.
  WeightFiles(fs::path origin, const std::vector<fs::path>& paths, std::string absence_hint);
  /// Whether the folder has a model's weights in a form that is read.
  static bool are_in(const fs::path& folder);
  /// Nothing if the folder has no weights. Weights in another format are an `InputError`.
  static std::optional<WeightFiles> of_model(const fs::path& folder, const FolderRules& rules = {});
  /// An adapter's tensors. `names` has the stored name of each, by the one that it is to be found under.
  static WeightFiles of_adapter(const fs::path& folder, const std::map<std::string, std::string>& names);

  /// The files that hold a classifier's head in an adapter's folder, or an embedding model's dense modules.
  static WeightFiles of_adapted_head(const fs::path& folder);
  static WeightFiles of_modules(const fs::path& folder, const std::vector<DenseSpec>& modules);

  fs::path folder() const { return folder_of(origin_); }

  /// The narrowest type that holds all of the model's matrices exactly.
  Dtype matrix_dtype() const;
  /// Of the names, shapes and first bytes of the tensors: a quick way to tell two copies apart.
  std::uint64_t fingerprint() const;

  /// Of all of a tensor's values as float32, so that neither the type nor the sharding of the files matters.
  std::uint64_t hash_of(const ModelSpec& spec, const NamedTensor& tensor) const;
  /// The same for every tensor of the model, by name. The files are read for it once.
  std::uint64_t hash_of(const ModelSpec& spec) const;
  /// Equal on two hosts only if they see the very same files.
  std::string identity() const;

  /// Whether a head is stored beside the token table, with other numbers.
  bool has_own_head(const ModelSpec& spec) const;
  /// The tensors that `model` would leave unread, but for those known to be harmless.
  std::vector<std::string> unused_tensors(const Model& model) const;
  /// Names any safetensors files beside these, which hold the weights in another layout, say.
  std::optional<std::string> warning_of_other_files() const;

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
  /// The bare names of the model's tensors that are quantized here.
  std::set<std::string> coded_tensors(const Model& model) const;
  /// For a parameter that has only such tensors.
  void load_codes(const ModelSpec& spec, const Parameter& parameter, PackedWeight& into) const;

 private:
  struct Found {
    const SafetensorsFile* file;
    const std::string* name;
    const StoredTensor* tensor;
    /// If that holds all of a block's experts: the place of the one that was asked for.
    std::optional<FusedPart> fused{};
    /// If it is quantized: its scales, and once `find` has checked the two, the whole and the rows that were asked for.
    FileTensor scales{};
    std::optional<CodedTensor> coded{};
    Range coded_rows{};

    /// The elements that `named` has.
    StoredTensor part_for(const NamedTensor& named) const;
    /// A short run of its elements, as the bytes of float32.
    std::vector<std::byte> floats_from(size_t first) const;
  };

  /// `prefix` goes before the names of its tensors.
  void add_file(const fs::path& path, const std::string& prefix);
  /// By its name in the model, under any of the spellings that files have.
  std::optional<Found> look_up(const ModelSpec& spec, const std::string& name) const;
  /// The same, but a tied table may go by either name, and an expert's may be part of a fused one.
  std::optional<Found> look_for(const ModelSpec& spec, const NamedTensor& tensor) const;
  /// `look_up`, with the scales of a weight that is quantized.
  std::optional<Found> look_up_coded(const ModelSpec& spec, const std::string& name) const;
  Found find(const ModelSpec& spec, const NamedTensor& tensor) const;

  fs::path origin_;
  std::vector<SafetensorsFile> files_;
  /// Each tensor's file and stored name, by its name without what wrappers add.
  std::map<std::string, std::pair<size_t, std::string>> index_;

  std::string absence_hint_;
  mutable std::optional<std::uint64_t> model_hash_;
};

}  // namespace stagecoach
