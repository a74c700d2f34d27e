#pragma once

#include <map>

#include "base/json.h"
#include "formats/model_source.h"

namespace stagecoach {

/// Everything in a Hugging Face folder but the weights, by file name: the config, tokenizer, chat
/// template and generation files.
class ModelDescription {
 public:
  /// Nothing is read from `source`'s folder but its config until `write`.
  explicit ModelDescription(const ModelSource& source);

  /// Makes generation stop at `token` too.
  void stop_at(Token token) { stop_tokens_.push_back(token); }
  void set_chat_template(std::string jinja) { chat_template_ = std::move(jinja); }
  void set_framing(Framing framing) { framing_ = std::move(framing); }

  /// Takes the tensors that an export passes on from `source`, which must outlive it.
  void pass_on(const ModelSource& source) {
    if (source.weights) passed_ = source.weights->passed_on(source.spec);
  }
  std::span<const PassedTensor> passed() const { return passed_; }

  /// Writes and syncs the files, for weights of `dtype`.
  void write(const fs::path& folder, Dtype dtype) const;
  /// All but the config, as they belong beside an adapter.
  void write_companions(const fs::path& folder) const;

 private:
  /// Copies the templates, or writes them with the framing built in, also into the tokenizer's config.
  void write_templates(const fs::path& folder, Json& tokenizer) const;

  /// Says which labels a classifier has, and that any other model has none.
  void describe_labels(Json& config) const;

  /// The id and the text of the token that other programs are to pad a decoder's batches with, if it can have one.
  std::optional<std::pair<Token, std::string>> padding() const;

  fs::path folder_;
  std::string config_text_;
  std::string class_name_;
  bool untied_;
  bool resized_;
  std::vector<std::string> ignored_keys_;
  std::vector<Token> stop_tokens_;
  std::string chat_template_;
  Framing framing_;
  std::vector<PassedTensor> passed_;
  std::optional<SequenceHeadSpec> head_;
  size_t width_;
  size_t vocab_size_;
  bool encoder_;
  LabelScheme labels_;
  TextRules text_rules_;
};

/// The tokens at which the model's configs say that generation ends.
std::vector<Token> stop_tokens(const ModelSource& source);

/// Whether the model in that folder was tuned on answers, and its generation config does not ask for sampling.
bool is_served_greedily(const fs::path& folder, const Framing& framing);
/// How a server is to sample from it, by llama.cpp's names, such as "temp".
std::map<std::string, double> served_sampling(const fs::path& folder, const Framing& framing);

}  // namespace stagecoach
