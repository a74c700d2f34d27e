// Which head a `ModelSource` has: the one that its files hold, or the one that a task needs.

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/units.h"
#include "formats/model_source.h"
#include "formats/sentence_modules.h"
#include "hub/file_names.h"
#include "text/tokenizer_files.h"

namespace stagecoach {
namespace {

std::vector<std::string> numbered_labels(size_t count) {
  std::vector<std::string> names(count);
  for (size_t index = 0; index < count; ++index) names[index] = fmt::format("LABEL_{}", index);
  return names;
}

LabelScheme labels_in(const Config& config) {
  const size_t listed = config.keys_of("id2label").size();
  LabelScheme scheme{kind_of_problem(config.text("problem_type", "")),
                     numbered_labels(listed > 0 ? listed : config.size("num_labels", 2, kMostClassifierLabels))};
  const Config names = config.object("id2label");
  for (size_t index = 0; index < listed; ++index) {
    const std::vector<std::string> name = names.items(std::to_string(index));
    if (name.size() != 1) config.refuse("id2label", fmt::format("it has no name for {}", index));
    scheme.names[index] = name.front();
  }
  if (!scheme.is_score()) scheme.kind = scheme.kind.value_or(LabelKind::kOne);
  if (scheme.kind == LabelKind::kNumber && !scheme.is_score()) {
    config.refuse("problem_type", "regression is implemented for one number only");
  }
  return scheme;
}

SequenceHeadSpec classifier_of(const ModelSpec& spec, size_t outputs) {
  SequenceHeadSpec head = spec.classifier;
  head.dense.back().outputs = outputs;
  return head;
}

}  // namespace

void ModelSource::find_own_head(const Config& config) {
  const std::vector<std::string> classes = config.items("architectures");
  const std::string own_class = classes.empty() ? "" : classes.front();
  if (own_class.ends_with("ForSequenceClassification") && !spec.wrapped) {
    own_use = ModelUse::kClassify;
    own_labels = labels_in(config);
    spec.set_head(classifier_of(spec, own_labels.names.size()));
  } else if (spec.encoder) {
    own_use = ModelUse::kEmbed;
  } else if (own_class.ends_with("Model") && !own_class.ends_with("LMHeadModel") && !spec.wrapped &&
             file_in(weights_folder, kModulesFile)) {
    own_use = ModelUse::kEmbed;
    spec.set_head(SequenceHeadSpec{{Pooling::kLast}});
  }
  for (const fs::path& place : adapter_folders) adopt_head(place);
}

void ModelSource::adopt_head(const fs::path& place) {
  const AdapterConfig config(place);
  const Framing learnt = Framing::read(place);
  if (learnt.task == to_string(ModelUse::kEmbed)) own_use = ModelUse::kEmbed;
  if (!config.classifies()) return;
  const SafetensorsFile file(config.weights_path());
  const auto last = file.tensors().find(fmt::format("{}{}.weight", kPeftPrefix, spec.classifier.dense.back().name));
  if (last == file.tensors().end() || last->second.shape.size() != 2 || last->second.shape[0] == 0) {
    throw InputError("{} is a classifier's adapter, but lacks the head of a {}.", file.path().string(),
                     spec.architecture);
  }
  const size_t outputs = last->second.shape[0];
  if (learnt.labels.size() == outputs) {
    own_labels = {learnt.label_kind, learnt.labels};
  } else if (own_labels.names.size() != outputs) {
    own_labels = {outputs > 1 ? std::optional(LabelKind::kOne) : std::nullopt, numbered_labels(outputs)};
  }
  own_use = ModelUse::kClassify;
  adapter_of_head = place;
}

void ModelSource::use_for(ModelUse use, const LabelScheme& wanted) {
  if (use == ModelUse::kGenerate && spec.encoder) {
    throw InputError(
        "{} is an encoder, which writes no text. Train it with --task classify or --task embed, or run `stagecoach "
        "embed`.",
        name);
  }
  if (use != ModelUse::kGenerate && spec.wrapped) {
    throw InputError("--task {} is not implemented for {}, which is a vision-language model.", to_string(use), name);
  }
  if (!stored_spec) stored_spec = spec;
  labels = use != ModelUse::kClassify ? LabelScheme() : wanted.names.empty() ? own_labels : wanted;
  fresh_head = use == ModelUse::kClassify && (own_labels.names.empty() || labels.names != own_labels.names);
  head_weights.reset();
  if (use == ModelUse::kGenerate) return spec.set_head(std::nullopt);

  text_rules = read_cutting(folder);
  text_rules.has_token_types = spec.token_types > 1;
  if (use == ModelUse::kClassify) {
    if (!spec.encoder) text_rules.skipped_end = spec.padding_token;
    spec.set_head(classifier_of(spec, std::max<size_t>(labels.names.size(), 1)));
    if (!adapter_of_head.empty()) head_weights = WeightFiles::of_adapted_head(adapter_of_head);
  } else {
    const size_t learnt = text_rules.longest;
    const SequenceHeadSpec head =
        read_sentence_modules(own_labels.names.empty() ? weights_folder : "", spec, text_rules);
    // An adapter has no modules of its own, so its tokenizer records the length that it was trained with.
    if (folder != weights_folder && framing.reads_whole_texts()) text_rules.longest = learnt;
    spec.set_head(head);
    if (weights && !head.dense.empty()) head_weights = WeightFiles::of_modules(weights_folder, head.dense);
  }
  text_rules.longest = std::min(text_rules.longest, most_positions());
}

}  // namespace stagecoach
