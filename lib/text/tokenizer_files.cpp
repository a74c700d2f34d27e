#include "text/tokenizer_files.h"

#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/text_reader.h"

namespace stagecoach {
namespace {

/// Null if `object` is not an object or lacks the key.
const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

std::string text_of(const Json& object, const char* key) {
  const Json& value = member(object, key);
  return value.is_null() ? "" : value.get<std::string>();
}

bool flag_of(const Json& object, const char* key, bool absent = false) {
  const Json& value = member(object, key);
  return value.is_null() ? absent : value.get<bool>();
}

bool is_id(const Json& value) { return value.is_number_unsigned() && value.get<size_t>() < kMostTokenizerIds; }

AddedToken added_token(const Json& token, Token id) {
  return {.text = token.at("content").get<std::string>(),
          .id = id,
          .lstrip = flag_of(token, "lstrip"),
          .rstrip = flag_of(token, "rstrip"),
          .single_word = flag_of(token, "single_word"),
          .normalized = flag_of(token, "normalized", !flag_of(token, "special"))};
}

/// Fills a `TokenizerSpec` from one file.
class SpecReader {
 public:
  explicit SpecReader(fs::path path) : path_(std::move(path)) {}

  TokenizerSpec read() && {
    const std::string text = read_text(path_, kMostJsonFileBytes);
    try {
      const Json root = Json::parse(text, [&](int depth, Json::parse_event_t event, Json& value) {
        return !take(static_cast<size_t>(depth), event, value);
      });
      read_model(root.at("model"));
      read_pre_tokenizer(member(root, "pre_tokenizer"));
      if (!byte_level_) refuse("BPE with no ByteLevel pre-tokenizer (SentencePiece-style BPE)");
      read_normalizer(member(root, "normalizer"));
      read_post_processor(member(root, "post_processor"));
      for (const Json& token : member(root, "added_tokens")) {
        spec_.added_tokens.push_back(added_token(token, id_of(token.at("id"))));
      }
    } catch (const Json::exception& error) {
      parse_json(text, path_.string());  // says where, if the fault is one of syntax
      const std::string_view message = error.what();
      damaged(message.substr(message.find("] ") + 2));
    }
    return std::move(spec_);
  }

 private:
  [[noreturn]] void refuse(std::string_view kind) const {
    throw InputError(
        "{} uses {}, which Stagecoach does not implement: it reads byte-level BPE. Tokenize the text with another "
        "tool, and give the ids as a token file (.bin).",
        path_.string(), kind);
  }

  [[noreturn]] void damaged(std::string_view cause) const {
    throw InputError("{} is not a valid tokenizer: {}.", path_.string(), cause);
  }

  Token id_of(const Json& value) const {
    if (!is_id(value)) damaged(fmt::format("an id must be a whole number below {}", kMostTokenizerIds));
    return value.get<Token>();
  }

  /// Takes the vocabulary and merges out of the parser's hands: as a tree they would need ten times the memory.
  bool take(size_t depth, Json::parse_event_t event, const Json& value) {
    using Event = Json::parse_event_t;
    if (depth > kMostJsonDepth) damaged(fmt::format("its JSON is nested deeper than the limit of {}", kMostJsonDepth));
    if (event == Event::key && depth < keys_.size()) keys_[depth] = value.get_ref<const std::string&>();
    if (depth < 3 || keys_[1] != "model") return false;
    if (keys_[2] == "vocab" && depth == 3) {
      if (event == Event::value) {
        spec_.bpe.texts.push_back(keys_[3]);
        spec_.bpe.ids.push_back(id_of(value));
      }
      return true;
    }
    if (keys_[2] != "merges") return false;
    if (event == Event::value) take_merge(value.get_ref<const std::string&>(), depth == 4);
    return event != Event::array_start;
  }

  /// A merge is spelled "left right" or ["left", "right"].
  void take_merge(std::string_view text, bool one_side) {
    if (one_side) return spec_.bpe.merges.push_back(text);
    const size_t space = text.find(' ');
    if (space == std::string_view::npos) damaged(fmt::format("the merge \"{:.40}\" is not a pair", text));
    spec_.bpe.merges.push_back(text.substr(0, space));
    spec_.bpe.merges.push_back(text.substr(space + 1));
  }

  void read_model(const Json& model) {
    std::string type = text_of(model, "type");
    if (type.empty()) type = model.contains("merges") ? "BPE" : model.contains("unk_id") ? "Unigram" : "WordPiece";
    if (type != "BPE") refuse(fmt::format("the {} model", type));
    if (flag_of(model, "byte_fallback")) refuse("SentencePiece-style BPE (byte_fallback)");
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!text_of(model, key).empty()) refuse(fmt::format("BPE with {}", key));
    }
    if (const Json& dropout = member(model, "dropout"); !dropout.is_null() && dropout != 0) refuse("BPE dropout");
    spec_.bpe.ignore_merges = flag_of(model, "ignore_merges");
    spec_.bpe.unknown = text_of(model, "unk_token");
    if (!spec_.bpe.unknown.empty() && flag_of(model, "fuse_unk")) refuse("BPE with fuse_unk");
    if (spec_.bpe.ids.empty()) damaged("its vocabulary is empty");
    if (spec_.bpe.merges.size() % 2 != 0) damaged("one of its merges is not a pair");
  }

  void read_normalizer(const Json& normalizer) {
    if (normalizer.is_null()) return;
    const std::string type = normalizer.at("type").get<std::string>();
    if (type == "Sequence") {
      for (const Json& step : normalizer.at("normalizers")) read_normalizer(step);
    } else if (type == "NFC") {
      spec_.nfc = true;
    } else {
      refuse(fmt::format("the {} normalizer", type));
    }
  }

  void read_pre_tokenizer(const Json& step) {
    if (step.is_null()) return;
    const std::string type = step.at("type").get<std::string>();
    if (type == "Sequence") {
      for (const Json& inner : step.at("pretokenizers")) read_pre_tokenizer(inner);
    } else if (byte_level_) {
      refuse(fmt::format("the {} pre-tokenizer after ByteLevel", type));
    } else if (type == "ByteLevel") {
      byte_level_ = true;
      spec_.split_rules.push_back({.pattern = flag_of(step, "use_regex", true) ? std::string(kGpt2Pattern) : "",
                                   .add_prefix_space = flag_of(step, "add_prefix_space")});
    } else if (type == "Digits") {
      spec_.split_rules.push_back({.pattern = flag_of(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"});
    } else if (type == "Split") {
      read_split(step);
    } else {
      refuse(type == "Metaspace" ? "SentencePiece-style BPE (Metaspace)" : fmt::format("the {} pre-tokenizer", type));
    }
  }

  void read_split(const Json& step) {
    const std::string behavior = text_of(step, "behavior");
    if (behavior != "Isolated" && behavior != "Removed") refuse(fmt::format("a Split with behavior {}", behavior));
    const Json& pattern = step.at("pattern");
    const bool literal = pattern.contains("String");
    const bool invert = flag_of(step, "invert");
    spec_.split_rules.push_back({.pattern = pattern.at(literal ? "String" : "Regex").get<std::string>(),
                                 .literal = literal,
                                 .keep_matches = behavior == "Isolated" || invert,
                                 .keep_gaps = behavior == "Isolated" || !invert});
  }

  void read_post_processor(const Json& step) {
    if (step.is_null()) return;
    const std::string type = step.at("type").get<std::string>();
    if (type == "Sequence") {
      for (const Json& inner : step.at("processors")) read_post_processor(inner);
    } else if (type == "TemplateProcessing") {
      std::vector<Token>* side = &spec_.before_prompt;
      for (const Json& item : step.at("single")) {
        if (item.contains("Sequence")) {
          side = &spec_.after_prompt;
          continue;
        }
        const Json& special = step.at("special_tokens").at(text_of(item.at("SpecialToken"), "id"));
        for (const Json& id : special.at("ids")) side->push_back(id_of(id));
      }
    } else if (type == "RobertaProcessing") {
      spec_.before_prompt.push_back(id_of(step.at("cls").at(1)));
      spec_.after_prompt.push_back(id_of(step.at("sep").at(1)));
    } else if (type != "ByteLevel") {
      refuse(fmt::format("the {} post-processor", type));
    }
  }

  fs::path path_;
  TokenizerSpec spec_;
  std::array<std::string, 4> keys_;  // the latest key at each depth
  bool byte_level_ = false;
};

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

}  // namespace

void add_listed_tokens(const fs::path& model_folder, TokenizerSpec& spec) {
  std::set<std::string> known;
  auto next_id = static_cast<Token>(spec.bpe.ids.size());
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
  for (size_t index = 0; index < spec.bpe.ids.size() && !fresh.empty(); ++index) {
    if (const auto entry = ids.find(spec.bpe.texts[index]); entry != ids.end()) entry->second = spec.bpe.ids[index];
  }
  for (AddedToken& token : fresh) {
    const std::optional<Token> in_vocabulary = ids[token.text];
    token.id = in_vocabulary ? *in_vocabulary : next_id++;
    spec.added_tokens.push_back(std::move(token));
  }
}

TokenizerSpec read_tokenizer_spec(const fs::path& path) { return SpecReader(path).read(); }

std::optional<std::string> read_eos_token(const fs::path& model_folder) {
  const Json token = read_setting(model_folder, "tokenizer_config.json", "eos_token");
  return text_if_any(token.is_object() ? member(token, "content") : token);
}

std::optional<Token> read_eos_token_id(const fs::path& model_folder) {
  const Json ids = read_setting(model_folder, "config.json", "eos_token_id");
  const Json& first = ids.is_array() && !ids.empty() ? ids[0] : ids;
  return is_id(first) ? std::optional(first.get<Token>()) : std::nullopt;
}

std::optional<std::string> read_chat_template(const fs::path& model_folder) {
  if (const auto own_file = file_in(model_folder, "chat_template.jinja")) return read_text(*own_file, kMiB);
  const Json templates = read_setting(model_folder, "tokenizer_config.json", "chat_template");
  if (!templates.is_array()) return text_if_any(templates);
  for (const Json& named : templates) {
    if (member(named, "name") == "default") return text_if_any(member(named, "template"));
  }
  return std::nullopt;
}

}  // namespace stagecoach
