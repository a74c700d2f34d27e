#include "formats/model_description.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/publish.h"
#include "base/text_reader.h"
#include "formats/sentence_modules.h"
#include "hub/file_names.h"
#include "text/framed_template.h"
#include "text/tokenizer.h"
#include "text/tokenizer_files.h"

namespace stagecoach {
namespace {

constexpr std::string_view kGenerationConfig = "generation_config.json";

std::vector<Token> eos_tokens(const Json& config) {
  std::vector<Token> tokens;
  if (!config.is_object()) return tokens;
  // A lone number iterates as itself.
  for (const Json& id :
       config.value("eos_token_id", config.value("text_config", Json::object()).value("eos_token_id", Json()))) {
    if (id.is_number_integer()) tokens.push_back(id.get<Token>());
  }
  return tokens;
}

void add_eos_token(Json& config, Token token) {
  std::vector<Token> tokens = eos_tokens(config);
  if (std::ranges::count(tokens, token) == 0) tokens.push_back(token);
  config["eos_token_id"] = tokens.size() == 1 ? Json(token) : Json(tokens);
}

Json generation_config(const fs::path& folder) {
  const std::optional<fs::path> path = file_in(folder, kGenerationConfig);
  return path ? read_json_object(*path) : Json();
}

/// `transformers` notes in its files where they were loaded from.
Json without_paths(Json settings) {
  for (const char* key : {"_name_or_path", "name_or_path", "special_tokens_map_file", "tokenizer_file", "vocab_file",
                          "merges_file", "cache_dir"}) {
    settings.erase(key);
  }
  for (const char* part : {"text_config", "vision_config", "audio_config"}) {
    if (settings.contains(part) && settings[part].is_object()) settings[part] = without_paths(settings[part]);
  }
  return settings;
}

/// A key inside an object is "object.key".
void erase_key(Json& config, const std::string& key) {
  const std::string outer = key.substr(0, key.find('.'));
  if (config.erase(key) == 0 && config.contains(outer) && config[outer].is_object()) {
    erase_key(config[outer], key.substr(outer.size() + 1));
  }
}

void copy_synced(const fs::path& from, const fs::path& to) {
  File copy = File::create(to);
  for_each_piece_of(from, [&](std::span<const std::byte> piece) { copy.append(piece); });
  copy.sync();
}

}  // namespace

ModelDescription::ModelDescription(const ModelSource& source)
    : folder_(source.folder),
      config_text_(source.config_text),
      class_name_(source.spec.class_with_head()),
      untied_(source.untied),
      resized_(source.stored_spec && source.stored_spec->vocab_size != source.spec.vocab_size),
      ignored_keys_(source.ignored_keys),
      framing_(source.framing),
      head_(source.spec.sequence_head),
      width_(source.spec.width),
      vocab_size_(source.spec.vocab_size),
      encoder_(source.spec.encoder),
      labels_(source.labels),
      text_rules_(source.text_rules) {
  // A broken file is better found before training than after.
  generation_config(folder_);
  pass_on(source);
}

void ModelDescription::write_templates(const fs::path& folder, Json& tokenizer) const {
  const bool replaced = !chat_template_.empty();
  for (const fs::path& name : replaced ? std::vector<fs::path>() : further_templates_in(folder_)) {
    make_folder(folder_of(folder / name));
    copy_synced(folder_ / name, folder / name);
  }
  const std::optional<std::string> usual = replaced ? chat_template_ : read_chat_template(folder_);
  if (!usual) return;
  const std::string preamble =
      framing_.chat == true ? framing_preamble(ChatTemplate::of(*usual, folder_), framing_, Arguments::kDefaults) : "";
  // A model that was trained before may have another preamble.
  const std::optional<fs::path> copied = file_in(folder, kChatTemplateFile);
  if (!replaced && preamble.empty() && (!copied || read_text(*copied, kMiB) == *usual)) return;

  publish_file(folder / kChatTemplateFile, preamble + *usual);
  // Some servers look only here.
  tokenizer["chat_template"] = preamble + *usual;
  if (const auto for_tools = replaced ? std::nullopt : read_chat_template(folder_, "tool_use")) {
    make_folder(folder / kNamedTemplatesFolder);
    publish_file(folder / kNamedTemplatesFolder / "tool_use.jinja", preamble + *for_tools);
  }
}

std::optional<std::pair<Token, std::string>> ModelDescription::padding() const {
  if (!head_ || encoder_) return std::nullopt;
  const Tokenizer tokenizer = Tokenizer::load(folder_, vocab_size_);
  const std::map<std::string, std::string> named = read_special_tokens(folder_);
  const Json given = parse_json(config_text_, "config.json").value("pad_token_id", Json());
  const std::optional<Token> id = given.is_number_unsigned()    ? given.get<Token>()
                                  : named.contains("pad_token") ? tokenizer.find(named.at("pad_token"))
                                                                : tokenizer.end_of_text();
  // A classifier reads the last token that is not padding, which would then be another.
  const std::vector<TextTemplate::Part>& parts = tokenizer.text_template().single;
  const bool ends_texts =
      !parts.empty() && parts.back().kind == TextTemplate::Part::Kind::kToken && parts.back().id == id;
  if (!id || !tokenizer.is_added(*id) || (head_->classifies && ends_texts && !given.is_number_unsigned())) {
    return std::nullopt;
  }
  return std::pair(*id, tokenizer.decode(*id));
}

void ModelDescription::write_companions(const fs::path& folder) const {
  for (const std::string_view name : companion_files()) {
    const bool rewritten = name == kRecordFile || name == kModulesFile || (head_ && name == kGenerationConfig);
    if (const auto path = file_in(folder_, name); path && !rewritten) copy_synced(*path, folder / name);
  }
  for (const std::string_view name : processor_files()) {
    if (const auto path = file_in(folder_, name)) copy_synced(*path, folder / name);
  }
  framing_.write(folder);

  const std::optional<fs::path> path = file_in(folder, "tokenizer_config.json");
  const Json copied = path ? read_json_object(*path) : Json::object();
  Json tokenizer = without_paths(copied);
  write_templates(folder, tokenizer);
  if (head_) tokenizer["model_max_length"] = text_rules_.longest;
  if (const auto pad = read_special_tokens(folder_).contains("pad_token") ? std::nullopt : padding()) {
    tokenizer["pad_token"] = pad->second;
  }
  if ((path || head_) && tokenizer != copied) {
    publish_file(folder / "tokenizer_config.json", dump_json(tokenizer, 2) + "\n");
  }
  if (head_) return;

  Json generation = generation_config(folder_);
  if (!generation.contains("eos_token_id")) {
    generation["eos_token_id"] = eos_tokens(parse_json(config_text_, "config.json"));
  }
  // Otherwise `transformers` may rebuild this file from config.json.
  generation.erase("_from_model_config");
  for (const Token token : stop_tokens_) add_eos_token(generation, token);
  // A label is chosen, not drawn.
  if (!framing_.labels.empty()) {
    for (const char* key : {"do_sample", "temperature", "top_k", "top_p", "min_p", "repetition_penalty"}) {
      generation.erase(key);
    }
  }
  if (!stop_tokens_.empty() || !framing_.labels.empty()) {
    publish_file(folder / kGenerationConfig, dump_json(generation, 2) + "\n");
  }
}

void ModelDescription::describe_labels(Json& config) const {
  for (const char* key : {"id2label", "label2id", "num_labels", "_num_labels", "problem_type"}) config.erase(key);
  for (size_t index = 0; index < labels_.names.size(); ++index) {
    config["id2label"][std::to_string(index)] = labels_.names[index];
    config["label2id"][labels_.names[index]] = index;
  }
  if (labels_.kind) config["problem_type"] = problem_type(*labels_.kind);
  // `CrossEncoder` would put a lone output through a sigmoid.
  if (labels_.kind == LabelKind::kNumber) {
    config["sentence_transformers"] = {{"activation_fn", "torch.nn.modules.linear.Identity"}};
  }
  if (const auto pad = labels_.names.empty() ? std::nullopt : padding()) config["pad_token_id"] = pad->first;
}

void ModelDescription::write(const fs::path& folder, Dtype dtype) const {
  write_companions(folder);
  Json config = without_paths(parse_json(config_text_, "config.json"));
  for (const std::string& key : ignored_keys_) erase_key(config, key);
  for (const char* key : {"quantization_config", "text_config.quantization_config"}) erase_key(config, key);
  config["architectures"] = {class_name_};
  if (head_) describe_labels(config);
  if (head_ && !head_->classifies) write_sentence_modules(folder, *head_, width_, text_rules_);
  const auto set_for_text = [&](const char* key, const Json& value) {
    if (config.contains("text_config")) config["text_config"][key] = value;
    if (!config.contains("text_config") || config.contains(key)) config[key] = value;
  };
  if (untied_) {
    config["tie_word_embeddings"] = false;
    set_for_text("tie_word_embeddings", false);
  }
  if (resized_) set_for_text("vocab_size", vocab_size_);
  config["dtype"] = config["torch_dtype"] = dtype == Dtype::kBf16  ? "bfloat16"
                                            : dtype == Dtype::kF16 ? "float16"
                                                                   : "float32";
  for (const char* part : {"text_config", "vision_config", "audio_config"}) {
    for (const char* key : {"dtype", "torch_dtype"}) {
      if (config.contains(part) && config[part].is_object()) config[part].erase(key);
    }
  }
  for (const Token token : stop_tokens_) add_eos_token(config, token);
  publish_file(folder / "config.json", dump_json(config, 2) + "\n");
}

std::vector<Token> stop_tokens(const ModelSource& source) {
  const Json generation = generation_config(source.folder);
  return eos_tokens(generation.contains("eos_token_id") ? generation
                                                        : parse_json(source.config_text, source.config_origin));
}

bool is_served_greedily(const fs::path& folder, const Framing& framing) {
  return framing.answers_prompts() && generation_config(folder)["do_sample"] != true;
}

std::map<std::string, double> served_sampling(const fs::path& folder, const Framing& framing) {
  if (is_served_greedily(folder, framing)) return {{"temp", 0}};
  Json generation = generation_config(folder);
  std::map<std::string, double> sampling;
  for (const auto& [theirs, ours] : {std::pair("temperature", "temp"),
                                     {"top_k", "top_k"},
                                     {"top_p", "top_p"},
                                     {"min_p", "min_p"},
                                     {"repetition_penalty", "penalty_repeat"}}) {
    if (generation[theirs].is_number()) sampling[ours] = generation[theirs];
  }
  return sampling;
}

}  // namespace stagecoach
