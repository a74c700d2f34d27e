// A byte-level BPE tokenizer, from a folder that has only vocab.json and merges.txt.

#include "base/error.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "text/tokenizer_json.h"
#include "text/tokenizer_settings.h"

namespace stagecoach {
namespace {

constexpr std::string_view kQwenPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

void read_ids(const fs::path& path, BpeSpec& model) {
  const Json vocabulary = read_json_object(path);
  if (vocabulary.empty()) throw InputError("{} is empty.", path.string());
  for (const auto& item : vocabulary.items()) {
    if (!tokenizer_json::is_id(item.value())) {
      throw InputError("{}: the id of {:.40} must be a whole number below {}.", path.string(), dump_json(item.key()),
                       kMostTokenizerIds);
    }
    model.texts.push_back(item.key());
    model.ids.push_back(item.value().get<Token>());
  }
}

void read_merges(const fs::path& path, BpeSpec& model) {
  const std::string text = read_text(path, kMostJsonFileBytes);
  for (size_t number = 0; std::string_view line : split(text, '\n')) {
    ++number;
    line = trim(line);
    if (line.empty() || line.starts_with("#version")) continue;
    const std::vector<std::string_view> sides = split(line, ' ');
    if (sides.size() != 2) throw InputError("{}, line {}: a merge must be two tokens.", path.string(), number);
    for (const std::string_view side : sides) model.merges.push_back(side);
  }
  if (model.merges.size() == 0) {
    throw InputError("{} holds no merges, one to a line. Download it again.", path.string());
  }
}

std::string family_of(const TokenizerSettings& settings) {
  if (!settings.family().empty()) return settings.family();
  const std::string type = settings.model_type();
  return type.starts_with("qwen") ? "Qwen2" : type == "roberta" ? "Roberta" : type == "gpt_neox" ? "GPTNeoX" : "GPT2";
}

}  // namespace

TokenizerSpec read_merge_list(const fs::path& path) {
  const TokenizerSettings settings(path);
  const std::string family = family_of(settings);
  if (family != "GPT2" && family != "GPTNeoX" && family != "Qwen2" && family != "Roberta") settings.refuse_family();
  TokenizerSpec spec;
  read_ids(path, spec.model);
  read_merges(folder_of(path) / "merges.txt", spec.model);

  if (family == "Qwen2" || family == "GPTNeoX") spec.normalizations = {{Normalization::Kind::kNfc}};
  if (family == "Qwen2") spec.split_rules = {{.pattern = std::string(kQwenPattern)}};
  spec.split_rules.push_back({.pattern = family == "Qwen2" ? "" : std::string(kGpt2Pattern),
                              .add_prefix_space = settings.flag("add_prefix_space").value_or(false)});
  if (family != "Roberta") {
    std::map<std::string, std::string> usual{{"bos_token", "<|endoftext|>"}, {"eos_token", "<|endoftext|>"}};
    if (family == "GPTNeoX") usual["pad_token"] = "<|padding|>";
    settings.set_template(spec, settings.add_tokens(spec, usual));
    return spec;
  }
  const std::map<std::string, Token> ids = settings.add_tokens(spec, {{"cls_token", "<s>"},
                                                                      {"sep_token", "</s>"},
                                                                      {"unk_token", "<unk>"},
                                                                      {"pad_token", "<pad>"},
                                                                      {"mask_token", "<mask>"}});
  if (!ids.contains("cls_token") || !ids.contains("sep_token")) {
    throw InputError("{} lacks its cls_token or its sep_token.", path.string());
  }
  spec.text_template = TextTemplate::of_bert(ids.at("cls_token"), ids.at("sep_token"), true);
  return spec;
}

}  // namespace stagecoach
