#include "text/tokenizer_files.h"

#include <array>

#include "base/error.h"
#include "base/text_reader.h"
#include "text/tokenizer_json.h"

namespace stagecoach {
namespace {

using namespace tokenizer_json;

constexpr std::string_view kWordsPattern = R"(\S+)";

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
      read_normalizer(member(root, "normalizer"));
      read_pre_tokenizer(member(root, "pre_tokenizer"));
      if (byte_level_ && (spec_.model.byte_fallback || spec_.model.fuse_unknown)) {
        refuse("ByteLevel with byte_fallback or fuse_unk");
      }
      if (byte_level_ && !spec_.is_bpe()) refuse("ByteLevel without BPE");
      if (!byte_level_) spec_.model.spelling = Spelling::kPlain;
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
        "{} uses {}, which Stagecoach does not implement. Tokenize the text with another tool, and give the ids as a "
        "token file (.bin).",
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
    if (keys_[2] == "vocab" && depth == 4 && event == Event::value) take_scored_piece(value);
    if (keys_[2] == "vocab" && depth == 3 && event == Event::array_start) return false;
    if (keys_[2] == "vocab") {
      if (event == Event::value && depth == 3) {
        spec_.model.texts.push_back(keys_[3]);
        spec_.model.ids.push_back(id_of(value));
      }
      return true;
    }
    if (keys_[2] != "merges") return false;
    if (event == Event::value) take_merge(value.get_ref<const std::string&>(), depth == 4);
    return event != Event::array_start;
  }

  /// Unigram's vocabulary is a list of [piece, score], in the order of the ids.
  void take_scored_piece(const Json& value) {
    if (!value.is_string()) return spec_.scores.push_back(value.get<double>());
    spec_.model.ids.push_back(id_of(spec_.model.texts.size()));
    spec_.model.texts.push_back(value.get_ref<const std::string&>());
  }

  /// A merge is spelled "left right" or ["left", "right"].
  void take_merge(std::string_view text, bool one_side) {
    if (one_side) return spec_.model.merges.push_back(text);
    const size_t space = text.find(' ');
    if (space == std::string_view::npos) damaged(fmt::format("the merge \"{:.40}\" is not a pair", text));
    spec_.model.merges.push_back(text.substr(0, space));
    spec_.model.merges.push_back(text.substr(space + 1));
  }

  void read_word_piece(const Json& model) {
    // Cutting a word takes time cubic in its length.
    constexpr size_t kMostCharacters = 1000;
    const WordPieceSpec usual;
    spec_.word_piece = {model.value("continuing_subword_prefix", usual.prefix),
                        model.value("max_input_chars_per_word", usual.most_characters)};
    if (spec_.word_piece->most_characters > kMostCharacters) {
      refuse(fmt::format("a max_input_chars_per_word above {}", kMostCharacters));
    }
    spec_.model.unknown = text_of(model, "unk_token");
  }

  void read_unigram(const Json& model) {
    if (flag_of(model, "byte_fallback")) refuse("Unigram with byte_fallback");
    if (member(model, "unk_id").is_null()) refuse("Unigram without an unk_id");
    const auto unknown = static_cast<size_t>(id_of(model["unk_id"]));
    if (unknown >= spec_.scores.size()) damaged("its unk_id is outside its vocabulary");
    spec_.model.unknown = spec_.model.texts[unknown];
  }

  void read_model(const Json& model) {
    std::string type = text_of(model, "type");
    if (type.empty()) type = model.contains("merges") ? "BPE" : model.contains("unk_id") ? "Unigram" : "WordPiece";
    if (spec_.model.ids.empty()) damaged("its vocabulary is empty");
    if (spec_.scores.size() != (type == "Unigram" ? spec_.model.ids.size() : 0)) {
      damaged(fmt::format("its vocabulary is not in the form of {:.40}", type));
    }
    if (type == "WordPiece") return read_word_piece(model);
    if (type == "Unigram") return read_unigram(model);
    if (type != "BPE") refuse(fmt::format("the {} model", type));
    spec_.model.byte_fallback = flag_of(model, "byte_fallback");
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!text_of(model, key).empty()) refuse(fmt::format("BPE with {}", key));
    }
    if (const Json& dropout = member(model, "dropout"); !dropout.is_null() && dropout != 0) refuse("BPE dropout");
    spec_.model.ignore_merges = flag_of(model, "ignore_merges");
    spec_.model.unknown = text_of(model, "unk_token");
    spec_.model.fuse_unknown = !spec_.model.unknown.empty() && flag_of(model, "fuse_unk");
    if (spec_.model.merges.size() % 2 != 0) damaged("one of its merges is not a pair");
  }

  void read_character_map(std::string_view base64) {
    if (base64.empty()) return;
    if (std::ranges::count(spec_.normalizations, Normalization::Kind::kCharacterMap, &Normalization::kind) > 0) {
      refuse("more than one Precompiled normalizer");
    }
    try {
      spec_.normalizations.push_back({.kind = Normalization::Kind::kCharacterMap,
                                      .map = std::make_shared<CharacterMap>(CharacterMap::from_base64(base64))});
    } catch (const InputError& error) {
      damaged(error.what());
    }
  }

  void read_normalizer(const Json& normalizer) {
    if (normalizer.is_null()) return;
    const std::string type = normalizer.at("type").get<std::string>();
    if (type == "Sequence") {
      for (const Json& step : normalizer.at("normalizers")) read_normalizer(step);
    } else if (type == "NFC") {
      spec_.normalizations.push_back({Normalization::Kind::kNfc});
    } else if (type == "Prepend") {
      spec_.normalizations.push_back({Normalization::Kind::kPrepend, "", text_of(normalizer, "prepend")});
    } else if (type == "Replace") {
      const std::string from = text_of(normalizer.at("pattern"), "String");
      const bool of_spaces = text_of(normalizer.at("pattern"), "Regex") == " {2,}";
      if (from.empty() && !of_spaces) refuse("a Replace normalizer of anything but a string");
      spec_.normalizations.push_back({of_spaces ? Normalization::Kind::kReplaceSpaces : Normalization::Kind::kReplace,
                                      from, text_of(normalizer, "content")});
    } else if (type == "Strip") {
      if (flag_of(normalizer, "strip_left")) spec_.normalizations.push_back({Normalization::Kind::kStripStart});
      if (flag_of(normalizer, "strip_right")) spec_.normalizations.push_back({Normalization::Kind::kStripEnd});
    } else if (type == "Precompiled") {
      read_character_map(text_of(normalizer, "precompiled_charsmap"));
    } else if (type == "BertNormalizer") {
      std::ranges::move(bert_normalizations(
                            flag_of(normalizer, "clean_text", true), flag_of(normalizer, "handle_chinese_chars", true),
                            flag_if_any(normalizer, "strip_accents"), flag_of(normalizer, "lowercase", true)),
                        std::back_inserter(spec_.normalizations));
    } else {
      refuse(fmt::format("the {} normalizer", type));
    }
    // Each step may make the text some times longer.
    constexpr size_t kMostSteps = 4;
    if (spec_.normalizations.size() > kMostSteps) refuse(fmt::format("more than {} normalizers", kMostSteps));
    if (!spec_.normalizations.empty() && spec_.normalizations.back().to.size() > 4) {
      refuse("a normalizer that adds over 4 bytes");
    }
  }

  void read_pre_tokenizer(const Json& step) {
    if (step.is_null()) return;
    const std::string type = step.at("type").get<std::string>();
    if (type == "Sequence") {
      for (const Json& inner : step.at("pretokenizers")) read_pre_tokenizer(inner);
    } else if (byte_level_ || spec_.metaspace) {
      refuse(fmt::format("the {} pre-tokenizer after {}", type, byte_level_ ? "ByteLevel" : "Metaspace"));
    } else if (type == "Metaspace") {
      read_metaspace(step);
    } else if (type == "ByteLevel") {
      byte_level_ = true;
      spec_.split_rules.push_back({.pattern = flag_of(step, "use_regex", true) ? std::string(kGpt2Pattern) : "",
                                   .add_prefix_space = flag_of(step, "add_prefix_space")});
    } else if (type == "BertPreTokenizer" || type == "WhitespaceSplit") {
      spec_.split_rules.push_back(
          {.pattern = std::string(type == "WhitespaceSplit" ? kWordsPattern : kBertPattern), .keep_gaps = false});
    } else if (type == "Digits") {
      spec_.split_rules.push_back({.pattern = flag_of(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"});
    } else if (type == "Split") {
      read_split(step);
    } else {
      refuse(fmt::format("the {} pre-tokenizer", type));
    }
  }

  void read_metaspace(const Json& step) {
    if (text_of(step, "replacement") != kMetaspace) refuse("Metaspace with another replacement than U+2581");

    const std::string scheme = flag_of(step, "add_prefix_space", true) ? text_of(step, "prepend_scheme") : "never";
    const bool after_words = spec_.split_rules.size() == 1 && spec_.split_rules[0].pattern == kWordsPattern;
    if (!spec_.split_rules.empty() && (!after_words || scheme == "first")) {
      refuse("Metaspace after another pre-tokenizer");
    }
    using Prepend = Metaspace::Prepend;
    spec_.metaspace = {scheme == "first"   ? Prepend::kFirst
                       : scheme == "never" ? Prepend::kNever
                                           : Prepend::kAlways,
                       flag_of(step, "split", true)};
  }

  void read_split(const Json& step) {
    // Gemma's splits at the spaces that its normalizer has already replaced.
    const bool spaces_are_gone = !spec_.normalizations.empty() && spec_.normalizations.back().from == " " &&
                                 spec_.normalizations.back().to == kMetaspace;
    if (spaces_are_gone && member(step.at("pattern"), "String") == " " && !flag_of(step, "invert")) return;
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

  std::vector<TextTemplate::Part> read_template(const Json& step, const char* key) const {
    using Kind = TextTemplate::Part::Kind;
    std::vector<TextTemplate::Part> parts;
    for (const Json& item : step.at(key)) {
      const bool is_text = item.contains("Sequence");
      const Json& piece = item.at(is_text ? "Sequence" : "SpecialToken");
      const auto type = piece.value("type_id", size_t{0});
      if (type > 1) refuse("more than two token types");
      if (is_text) {
        parts.push_back({text_of(piece, "id") == "B" ? Kind::kSecondText : Kind::kFirstText, type});
        continue;
      }
      for (const Json& id : step.at("special_tokens").at(text_of(piece, "id")).at("ids")) {
        parts.push_back({Kind::kToken, type, id_of(id)});
      }
    }
    return parts;
  }

  void read_post_processor(const Json& step) {
    if (step.is_null()) return;
    const std::string type = step.at("type").get<std::string>();
    if (type == "Sequence") {
      for (const Json& inner : step.at("processors")) read_post_processor(inner);
    } else if (type == "TemplateProcessing") {
      spec_.text_template.single = read_template(step, "single");
      if (step.contains("pair")) spec_.text_template.pair = read_template(step, "pair");
    } else if (type == "RobertaProcessing" || type == "BertProcessing") {
      spec_.text_template =
          TextTemplate::of_bert(id_of(step.at("cls").at(1)), id_of(step.at("sep").at(1)), type == "RobertaProcessing");
    } else if (type != "ByteLevel") {
      refuse(fmt::format("the {} post-processor", type));
    }
  }

  fs::path path_;
  TokenizerSpec spec_;
  std::array<std::string, 4> keys_;  // the latest key at each depth
  bool byte_level_ = false;
};

}  // namespace

TokenizerSpec read_tokenizer_spec(const fs::path& path) { return SpecReader(path).read(); }

std::optional<fs::path> tokenizer_file_in(const fs::path& model_folder) {
  for (const char* name : {"tokenizer.json", "vocab.txt", "tokenizer.model", "vocab.json"}) {
    if (auto path = file_in(model_folder, name)) return path;
  }
  return std::nullopt;
}

std::optional<TokenizerSpec> find_tokenizer_spec(const fs::path& model_folder) {
  const std::optional<fs::path> path = tokenizer_file_in(model_folder);
  if (!path) return std::nullopt;
  const fs::path name = path->filename();
  return name == "tokenizer.json" ? read_tokenizer_spec(*path)
         : name == "vocab.txt"    ? read_word_list(*path)
         : name == "vocab.json"   ? read_merge_list(*path)
                                  : read_sentence_piece(*path);
}

}  // namespace stagecoach
