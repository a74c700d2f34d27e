// BERT's tokenizer, from a folder that has only vocab.txt.

#include <map>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "text/tokenizer_files.h"
#include "text/tokenizer_json.h"

namespace stagecoach {

std::vector<Normalization> bert_normalizations(bool cleans, bool spaces_ideographs, std::optional<bool> strips_accents,
                                               bool lowercases) {
  using enum Normalization::Kind;
  std::vector<Normalization> steps;
  if (cleans) steps.push_back({kCleanControls});
  if (spaces_ideographs) steps.push_back({kSpaceIdeographs});
  if (strips_accents.value_or(lowercases)) steps.push_back({kStripAccents});
  if (lowercases) steps.push_back({kLowercase});
  return steps;
}

TokenizerSpec read_word_list(const fs::path& path) {
  using namespace tokenizer_json;
  const fs::path folder = folder_of(path);
  const std::optional<fs::path> config_path = file_in(folder, "tokenizer_config.json");
  const Json config = config_path ? read_json_object(*config_path) : Json::object();
  const std::string text = replace_all(read_text(path, kMostJsonFileBytes), "\r\n", "\n");
  std::vector<std::string_view> lines = split(text, '\n');
  if (lines.back().empty()) lines.pop_back();
  if (lines.size() > kMostTokenizerIds) throw InputError("{} has over {} lines.", path.string(), kMostTokenizerIds);

  TokenizerSpec spec;
  spec.word_piece.emplace();
  spec.split_rules = {{.pattern = std::string(kBertPattern), .keep_gaps = false}};
  spec.model.spelling = Spelling::kPlain;
  for (const std::string_view line : lines) {
    spec.model.ids.push_back(static_cast<Token>(spec.model.texts.size()));
    spec.model.texts.push_back(line);
  }
  try {
    const std::string type = text_of(config, "tokenizer_class");
    if (!type.empty() && !type.starts_with("BertTokenizer") && !type.starts_with("DistilBertTokenizer")) {
      throw InputError("{} is for a {:.60}, which Stagecoach does not implement. Add the model's tokenizer.json.",
                       path.string(), type);
    }
    spec.normalizations =
        bert_normalizations(true, flag_of(config, "tokenize_chinese_chars", true), flag_if_any(config, "strip_accents"),
                            flag_of(config, "do_lower_case", true));
  } catch (const Json::exception&) {
    throw InputError("{} has a setting of the wrong type.", config_path.value_or("").string());
  }

  std::map<std::string, std::string> special = read_special_tokens(folder);
  special.insert({{"cls_token", "[CLS]"},
                  {"sep_token", "[SEP]"},
                  {"unk_token", "[UNK]"},
                  {"pad_token", "[PAD]"},
                  {"mask_token", "[MASK]"}});
  std::map<std::string, Token> ids;
  for (const auto& [role, token] : special) {
    const auto line = std::ranges::find(lines, token);
    if (line == lines.end()) continue;
    ids[role] = static_cast<Token>(line - lines.begin());
    spec.added_tokens.push_back({.text = token, .id = ids[role], .special = true});
  }
  for (const char* role : {"cls_token", "sep_token"}) {
    if (!ids.contains(role)) throw InputError("{} lacks the token \"{:.40}\".", path.string(), special[role]);
  }
  spec.model.unknown = special["unk_token"];
  spec.text_template = TextTemplate::of_bert(ids["cls_token"], ids["sep_token"], false);
  return spec;
}

}  // namespace stagecoach
