#pragma once

#include "runtime/decoding/answer.h"
#include "runtime/sequence_reader.h"

namespace stagecoach {

/// Answers with a classifier's label. Several labels are given as a JSON list, and a lone output as its number. The
/// confidence of a number that is no logit is NaN.
class Classifier {
 public:
  /// `source` must outlive it. It answers only with the labels that are `allowed`, unless that is empty.
  /// The other two are as for a `SequenceReader`.
  Classifier(const ModelSource& source, const ModelHosting& hosting, const std::vector<std::string>& allowed,
             size_t longest, size_t other_bytes);

  std::vector<Answer> answer(std::span<const Prompt> prompts);

 private:
  Answer answer_for(std::span<float> logits) const;

  const LabelScheme& scheme_;
  std::vector<bool> allowed_;
  HostedModel loaded_;
  SequenceReader reader_;
};

/// Throws an `InputError` if a classifier is asked for several answers.
void require_writer(const ModelSource& source, const GenerationSettings& generation);

}  // namespace stagecoach
