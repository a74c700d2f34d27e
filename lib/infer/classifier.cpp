#include "infer/classifier.h"

#include <limits>

#include "base/error.h"
#include "runtime/prediction.h"
#include "text/value_json.h"

namespace stagecoach {
namespace {

std::vector<bool> allowed_outputs(const LabelScheme& scheme, const std::vector<std::string>& allowed) {
  std::vector<bool> outputs(scheme.names.size(), allowed.empty());
  for (const std::string& label : allowed) {
    const auto found = std::ranges::find(scheme.names, label);
    if (found == scheme.names.end()) {
      throw InputError("--labels has {:.100}, which the classifier never learnt.", to_json(label));
    }
    outputs[static_cast<size_t>(found - scheme.names.begin())] = true;
  }
  return outputs;
}

}  // namespace

Classifier::Classifier(const ModelSource& source, const ModelHosting& hosting, const std::vector<std::string>& allowed,
                       size_t longest, size_t other_bytes)
    : scheme_(source.labels),
      allowed_(allowed_outputs(scheme_, allowed)),
      loaded_(source, hosting, 0),
      reader_(loaded_, longest, other_bytes) {}

Answer Classifier::answer_for(std::span<float> logits) const {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw Error("{} gives NaN: its weights are damaged.", loaded_.source.name);
  }
  if (scheme_.is_score()) {
    return {.text = fmt::format("{}", logits[0]),
            .confidence =
                scheme_.kind == LabelKind::kSeveral ? sigmoid_of(logits[0]) : std::numeric_limits<double>::quiet_NaN()};
  }
  for (size_t label = 0; label < logits.size(); ++label) {
    if (!allowed_[label]) logits[label] = std::numeric_limits<float>::lowest();
  }
  const Prediction prediction = Prediction::of(scheme_.kind.value_or(LabelKind::kOne), logits);
  List names;
  for (const size_t label : prediction.labels) names.emplace_back(scheme_.names[label]);
  return {.text = scheme_.kind == LabelKind::kSeveral ? to_json(Value(names)) : names.front().string(),
          .confidence = prediction.confidence};
}

std::vector<Answer> Classifier::answer(std::span<const Prompt> prompts) {
  std::vector<SequenceReader::Text> texts;
  for (const Prompt& prompt : prompts) texts.push_back({prompt.tokens});
  Tensor logits = reader_.read(texts);
  std::vector<Answer> answers;
  for (size_t row = 0; row < texts.size(); ++row) {
    answers.push_back(answer_for({logits.matrix().row(row), logits.cols()}));
  }
  return answers;
}

void require_writer(const ModelSource& source, const GenerationSettings& generation) {
  if (generation.samples == 1 || !source.spec.classifies()) return;
  throw InputError("--samples is for a model that writes text, but {} is a classifier.", source.name);
}

}  // namespace stagecoach
