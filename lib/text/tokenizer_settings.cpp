#include "text/tokenizer_settings.h"

#include "base/error.h"
#include "text/tokenizer_json.h"

namespace stagecoach {
namespace {

using tokenizer_json::member;

Json object_in(const fs::path& folder, const char* name) {
  const std::optional<fs::path> path = file_in(folder, name);
  return path ? read_json_object(*path) : Json::object();
}

std::string string_or_empty(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

/// That of an added token, or of one in the vocabulary, which it then makes an added one too.
std::optional<Token> make_special(TokenizerSpec& spec, const std::string& text) {
  if (const auto added = std::ranges::find(spec.added_tokens, text, &AddedToken::text);
      added != spec.added_tokens.end()) {
    return added->id;
  }
  for (size_t index = 0; index < spec.model.ids.size(); ++index) {
    if (spec.model.texts[index] != text) continue;
    spec.added_tokens.push_back({.text = text, .id = spec.model.ids[index], .special = true});
    return spec.model.ids[index];
  }
  return std::nullopt;
}

}  // namespace

TokenizerSettings::TokenizerSettings(fs::path vocabulary)
    : vocabulary_(std::move(vocabulary)), config_(object_in(folder_of(vocabulary_), "tokenizer_config.json")) {}

std::string TokenizerSettings::family() const {
  const std::string name = string_or_empty(member(config_, "tokenizer_class"));
  return name.substr(0, name.find("Tokenizer"));
}

std::string TokenizerSettings::model_type() const {
  return string_or_empty(member(object_in(folder_of(vocabulary_), "config.json"), "model_type"));
}

std::optional<bool> TokenizerSettings::flag(const char* key) const {
  const Json& value = member(config_, key);
  if (value.is_null() || value.is_boolean()) return tokenizer_json::flag_if_any(config_, key);
  throw InputError("{}: \"{}\" must be true or false.", (folder_of(vocabulary_) / "tokenizer_config.json").string(),
                   key);
}

void TokenizerSettings::refuse_family() const {
  throw InputError("{} is for a {:.60}Tokenizer, which Stagecoach does not implement. Add the model's tokenizer.json.",
                   vocabulary_.string(), family());
}

std::map<std::string, Token> TokenizerSettings::add_tokens(TokenizerSpec& spec,
                                                           std::map<std::string, std::string> usual) const {
  const fs::path folder = folder_of(vocabulary_);
  add_listed_tokens(folder, spec);
  std::map<std::string, std::string> named = read_special_tokens(folder);
  named.merge(usual);
  std::map<std::string, Token> ids;
  for (const auto& [role, text] : named) {
    if (const std::optional<Token> id = make_special(spec, text)) ids[role] = *id;
  }
  for (const Json& file : {config_, object_in(folder, "special_tokens_map.json")}) {
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      for (const Json& token : member(file, key)) {
        make_special(spec, string_or_empty(token.is_object() ? member(token, "content") : token));
      }
    }
  }
  return ids;
}

void TokenizerSettings::set_template(TokenizerSpec& spec, const std::map<std::string, Token>& ids) const {
  using Kind = TextTemplate::Part::Kind;
  const auto around = [&](Kind text, size_t type) {
    std::vector<TextTemplate::Part> parts{{text, type}};
    if (flag("add_bos_token").value_or(false) && ids.contains("bos_token")) {
      parts.insert(parts.begin(), {Kind::kToken, type, ids.at("bos_token")});
    }
    if (flag("add_eos_token").value_or(false) && ids.contains("eos_token")) {
      parts.push_back({Kind::kToken, type, ids.at("eos_token")});
    }
    return parts;
  };
  spec.text_template.pair = spec.text_template.single = around(Kind::kFirstText, 0);
  std::ranges::move(around(Kind::kSecondText, 1), std::back_inserter(spec.text_template.pair));
}

}  // namespace stagecoach
