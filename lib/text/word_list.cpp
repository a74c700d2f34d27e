// BERT's tokenizer, from a folder that has only vocab.txt.

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "text/tokenizer_settings.h"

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
  const TokenizerSettings settings(path);
  if (const std::string family = settings.family(); !family.empty() && family != "Bert" && family != "DistilBert") {
    settings.refuse_family();
  }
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
  spec.normalizations =
      bert_normalizations(true, settings.flag("tokenize_chinese_chars").value_or(true), settings.flag("strip_accents"),
                          settings.flag("do_lower_case").value_or(true));
  std::map<std::string, Token> ids = settings.add_tokens(spec, {{"cls_token", "[CLS]"},
                                                                {"sep_token", "[SEP]"},
                                                                {"unk_token", "[UNK]"},
                                                                {"pad_token", "[PAD]"},
                                                                {"mask_token", "[MASK]"}});
  for (const char* role : {"cls_token", "sep_token", "unk_token"}) {
    if (!ids.contains(role)) throw InputError("{} lacks its {}.", path.string(), role);
  }
  spec.model.unknown = std::ranges::find(spec.added_tokens, ids["unk_token"], &AddedToken::id)->text;
  spec.text_template = TextTemplate::of_bert(ids["cls_token"], ids["sep_token"], false);
  return spec;
}

}  // namespace stagecoach
