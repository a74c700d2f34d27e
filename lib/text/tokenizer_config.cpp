// What the files beside tokenizer.json say.

#include <map>
#include <set>

#include "base/error.h"
#include "base/text_reader.h"
#include "text/framed_template.h"
#include "text/tokenizer_files.h"
#include "text/tokenizer_json.h"

namespace stagecoach {
namespace {

using namespace tokenizer_json;

Json read_setting(const fs::path& model_folder, const char* file, const char* key) {
  const std::optional<fs::path> path = file_in(model_folder, file);
  return path ? member(read_json_object(*path), key) : Json();
}

std::optional<std::string> text_if_any(const Json& value) {
  return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
}

/// In the order of the ids that they are listed with.
std::multimap<size_t, AddedToken> listed_tokens(const fs::path& model_folder) {
  std::multimap<size_t, AddedToken> tokens;
  const Json decoder = read_setting(model_folder, "tokenizer_config.json", "added_tokens_decoder");
  const std::optional<fs::path> older = decoder.is_null() ? file_in(model_folder, "added_tokens.json") : std::nullopt;
  const Json list = older ? read_json_object(*older) : decoder;
  try {
    for (const auto& item : list.items()) {
      const Json id = older ? item.value() : Json::parse(item.key());
      tokens.emplace(id.get<size_t>(), added_token(older ? Json{{"content", item.key()}} : item.value(), 0));
    }
  } catch (const Json::exception&) {
    throw InputError("{} does not give each added token a text and an id.",
                     older.value_or(model_folder / "tokenizer_config.json").string());
  }
  return tokens;
}

std::optional<std::string> stored_chat_template(const fs::path& model_folder, const std::string& name) {
  const std::string file = name == "default" ? "chat_template.jinja" : "additional_chat_templates/" + name + ".jinja";
  if (const auto own_file = file_in(model_folder, file)) return read_text(*own_file, kMiB);
  if (file_in(model_folder, "chat_template.jinja")) return std::nullopt;
  Json templates = read_setting(model_folder, "tokenizer_config.json", "chat_template");
  if (templates.is_null()) templates = read_setting(model_folder, "chat_template.json", "chat_template");
  if (!templates.is_array()) return name == "default" ? text_if_any(templates) : std::nullopt;
  for (const Json& named : templates) {
    if (member(named, "name") == name) return text_if_any(member(named, "template"));
  }
  return std::nullopt;
}

}  // namespace

void add_listed_tokens(const fs::path& model_folder, TokenizerSpec& spec) {
  std::set<std::string> known;
  auto next_id = static_cast<Token>(spec.model.ids.size());
  for (const AddedToken& token : spec.added_tokens) {
    known.insert(token.text);
    next_id = std::max(next_id, token.id + 1);
  }
  std::vector<AddedToken> fresh;
  std::map<std::string, std::optional<Token>, std::less<>> ids;
  for (auto& [listed_id, token] : listed_tokens(model_folder)) {
    if (token.text.empty() || !known.insert(token.text).second) continue;
    ids[token.text];
    fresh.push_back(std::move(token));
  }
  for (size_t index = 0; index < spec.model.ids.size() && !fresh.empty(); ++index) {
    if (const auto entry = ids.find(spec.model.texts[index]); entry != ids.end()) entry->second = spec.model.ids[index];
  }
  for (AddedToken& token : fresh) {
    const std::optional<Token> in_vocabulary = ids[token.text];
    token.id = in_vocabulary ? *in_vocabulary : next_id++;
    spec.added_tokens.push_back(std::move(token));
  }
}

TextRules read_cutting(const fs::path& model_folder) {
  const Json longest = read_setting(model_folder, "tokenizer_config.json", "model_max_length");
  return {.longest = longest.is_number_unsigned() && longest > 0 ? longest.get<size_t>() : SIZE_MAX,
          .cuts_start = read_setting(model_folder, "tokenizer_config.json", "truncation_side") == "left"};
}

std::optional<std::string> read_eos_token(const fs::path& model_folder) {
  const Json token = read_setting(model_folder, "tokenizer_config.json", "eos_token");
  return text_if_any(token.is_object() ? member(token, "content") : token);
}

std::optional<Token> read_eos_token_id(const fs::path& model_folder) {
  const Json ids = read_setting(model_folder, "config.json", "eos_token_id");
  const Json& first = ids.is_array() && !ids.empty() ? ids[0] : ids;
  return is_id(first) ? std::optional(first.get<Token>()) : std::nullopt;
}

std::map<std::string, std::string> read_special_tokens(const fs::path& model_folder) {
  std::map<std::string, std::string> tokens;
  for (const char* file : {"special_tokens_map.json", "tokenizer_config.json"}) {
    const std::optional<fs::path> path = file_in(model_folder, file);
    const Json settings = path ? read_json_object(*path) : Json::object();
    for (const auto& item : settings.items()) {
      const auto text = text_if_any(item.value().is_object() ? member(item.value(), "content") : item.value());
      if (text && item.key().ends_with("_token")) tokens[item.key()] = *text;
    }
  }
  return tokens;
}

std::optional<std::string> read_chat_template(const fs::path& model_folder, const std::string& name) {
  std::optional<std::string> jinja = stored_chat_template(model_folder, name);
  return jinja ? std::optional(without_preamble(std::move(*jinja), model_folder)) : std::nullopt;
}

}  // namespace stagecoach
