#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/example_encoder.h"
#include "runtime/decoding/sampling.h"

namespace stagecoach {

/// The labels that `--labels` names: the model's own for "auto", none for "none", or else the lines of that file.
std::vector<std::string> choose_labels(const std::string& option, const Framing& model);

/// A closed set of answers, each with the ids that training gives it. It is empty if answers are free.
class LabelSet {
 public:
  struct Label {
    std::vector<Token> ids;
    std::string text;
  };

  /// An answer under way: the labels that it may still become, and the ids that they share.
  struct Choice {
    Range open;
    size_t depth = 0;
    /// The product of its tokens' probabilities, each among the tokens that were allowed.
    double confidence = 1;
  };

  LabelSet() = default;
  explicit LabelSet(std::vector<Label> labels);
  static LabelSet encode(const std::vector<std::string>& texts, const ExampleEncoder& encoder, bool as_chat);

  /// In the order of their ids, so that those with the same start are neighbours.
  const std::vector<Label>& labels() const { return labels_; }
  bool empty() const { return labels_.empty(); }
  size_t longest() const;

  Choice start() const { return {{0, labels_.size()}}; }
  /// Moves on to where the open labels differ, and returns the ids on the way. They need no logits.
  std::span<const Token> advance(Choice& choice) const;
  /// After `advance`: takes one of the tokens that may come next, and returns it. If the choice is then down to one
  /// label, that is the answer.
  Token choose(Choice& choice, std::span<const float> logits, const Sampling& sampling, double draw) const;

 private:
  std::vector<Label> labels_;
};

}  // namespace stagecoach
