#pragma once

#include "formats/merged_adapter.h"
#include "formats/weight_files.h"
#include "hub/hub.h"
#include "text/framing.h"

namespace stagecoach {

/// What `--model` names: a folder, a preset, a model on the hub, or an adapter over any of those.
struct ModelSource {
  /// As the user gave it.
  std::string name;
  /// Where the tokenizer is. Empty for a preset.
  fs::path folder;
  std::string config_text;
  /// The config's name in messages.
  std::string config_origin;
  ModelSpec spec;
  /// Without them the weights are random.
  std::optional<WeightFiles> weights;
  /// Without them a LoRA adapter starts afresh.
  std::optional<WeightFiles> adapter;
  AdapterLayout adapter_layout;
  /// Where the config and the weights are: `folder`, unless that holds only an adapter and a tokenizer.
  fs::path weights_folder;
  /// Of the topmost folder that comes from the hub, if any does.
  std::string commit;
  /// The folders whose adapters are added to the weights, in order, and those adapters once the weights are open.
  std::vector<fs::path> adapter_folders;
  std::vector<MergedAdapter> merged;
  /// Whether the config says tied, but `spec` does not, because a head of its own is stored or adapted.
  bool untied = false;
  /// The config's keys and the tensors that are left out, here and in a model that is saved.
  std::vector<std::string> ignored_keys;
  std::vector<std::string> ignored_tensors;
  /// What the files hold that is not used, or not as they say.
  std::vector<std::string> warnings;
  /// How it was trained to be asked: that of `adapter` if that has one, or else of the topmost folder that has one.
  Framing framing;
  /// The chat template of `adapter`, if that is not the model's own.
  fs::path adapter_template;

  /// What the files' own head is for, and its labels. An encoder without one embeds.
  ModelUse own_use = ModelUse::kGenerate;
  LabelScheme own_labels;
  /// The adapter that holds that head, if one does.
  fs::path adapter_of_head;
  /// What `spec` was before an adapter or `use_for` changed it, which describes the files.
  std::optional<ModelSpec> stored_spec;
  // `use_for` sets these.
  LabelScheme labels;
  TextRules text_rules;
  /// No file holds the head that `spec` has.
  bool fresh_head = false;
  /// Where some of it is, if not among the `weights`.
  std::optional<WeightFiles> head_weights;

  /// Downloads what `files` asks for if `name` is on the hub. Weights are opened only for `HubFiles::kAll`.
  static ModelSource find(const std::string& name, HubFiles files, const HubProgress& progress,
                          const FolderRules& rules = {});

  // The two halves of that.

  static ModelSource locate(const std::string& name, HubFiles files, const HubProgress& progress,
                            const FolderRules& rules);
  void open_weights(const FolderRules& rules, const HubProgress& progress = {});
  /// Has the adapter in `place` added to the weights as they are read.
  void merge_adapter(const fs::path& place, const FolderRules& rules);
  /// Tells `spec` which weights the files hold quantized, and no merged adapter changes.
  void find_coded_weights();
  /// Has LoRA start from the adapter in `place`. Throws an `InputError` unless all of it can be trained, and it has
  /// `lora`'s rank, alpha, targets and tokens.
  void start_adapter_from(const fs::path& place, LoraSettings lora, const FolderRules& rules);
  /// Gives `spec` the tables that such LoRA needs.
  void fit_to(const LoraSettings& lora);
  /// What the base may hold and not use: what the rules ignore, and what its adapter's run did.
  std::vector<std::string> ignored_in_base(const FolderRules& rules) const;

  /// `vocab_size` is 0 to keep it.
  void change_tables(bool unties, size_t vocab_size);
  /// Gives `spec` the head for this use. A classifier keeps its own unless `wanted` names other labels.
  void use_for(ModelUse use, const LabelScheme& wanted = {});
  /// That of `generate`, which asks a classifier for its labels.
  ModelUse answering_use() const { return own_use == ModelUse::kClassify ? own_use : ModelUse::kGenerate; }
  void find_own_head(const Config& config);
  /// Takes the head of the adapter in `place` as the model's own, if it has one.
  void adopt_head(const fs::path& place);

  /// Whether `name` itself is on the hub, and not only an adapter's base.
  bool is_on_hub() const { return !commit.empty() && !is_there(name); }

  /// Throws an `InputError` that names `flag` if writing `path` would change the model or one of its adapters.
  void require_not_among_files(const fs::path& path, std::string_view flag) const;

  /// The longest sequence that the model can take.
  size_t most_positions() const { return spec.positions; }
  /// The same, unless the tokenizer or sentence-transformers cuts whole texts shorter.
  size_t usual_positions() const {
    return spec.sequence_head ? std::min(text_rules.longest, spec.positions) : spec.positions;
  }
  /// Throws an `InputError` that starts with `what` if a sequence of `length` is too long.
  void require_positions(size_t length, std::string_view what) const;
  /// Merged weights need all of float32's bits.
  Dtype frozen_dtype() const {
    return !merged.empty() ? Dtype::kF32 : weights ? weights->matrix_dtype() : spec.stored_dtype;
  }
  /// Of the config's contents, however they are laid out.
  std::uint64_t config_fingerprint() const;
  /// Of the config and a sample of the weights.
  std::uint64_t fingerprint() const;

  /// Of every value that the layer reads from a file.
  std::uint64_t hash_of(const Layer& layer) const;

  /// Throws an `InputError` unless the files hold every tensor of `model`.
  void check(const Model& model) const;
  /// Allocates the layer's parameters, and reads or draws their first values. It must outlive quantized ones.
  void load(Layer& layer, const Workspace& workspace, std::uint64_t seed) const;
};

}  // namespace stagecoach
