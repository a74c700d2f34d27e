#include "text/tokenizer_files.h"

#include <array>

#include "base/error.h"
#include "base/text_reader.h"
#include "text/tokenizer_json.h"

namespace stagecoach {
namespace {

using namespace tokenizer_json;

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
      if (byte_level_ && (spec_.bpe.byte_fallback || spec_.bpe.fuse_unknown)) {
        refuse("ByteLevel with byte_fallback or fuse_unk");
      }
      if (!byte_level_) spec_.bpe.spelling = Spelling::kPlain;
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
        "{} uses {}, which Stagecoach does not implement: it reads byte-level and SentencePiece-style BPE. Tokenize "
        "the text with another "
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
    spec_.bpe.byte_fallback = flag_of(model, "byte_fallback");
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!text_of(model, key).empty()) refuse(fmt::format("BPE with {}", key));
    }
    if (const Json& dropout = member(model, "dropout"); !dropout.is_null() && dropout != 0) refuse("BPE dropout");
    spec_.bpe.ignore_merges = flag_of(model, "ignore_merges");
    spec_.bpe.unknown = text_of(model, "unk_token");
    spec_.bpe.fuse_unknown = !spec_.bpe.unknown.empty() && flag_of(model, "fuse_unk");
    if (spec_.bpe.ids.empty()) damaged("its vocabulary is empty");
    if (spec_.bpe.merges.size() % 2 != 0) damaged("one of its merges is not a pair");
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
      if (from.empty()) refuse("a Replace normalizer of anything but a string");
      spec_.normalizations.push_back({Normalization::Kind::kReplace, from, text_of(normalizer, "content")});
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
    if (!spec_.split_rules.empty()) refuse("Metaspace after another pre-tokenizer");
    const std::string scheme = flag_of(step, "add_prefix_space", true) ? text_of(step, "prepend_scheme") : "never";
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

  void read_post_processor(const Json& step) {
    if (step.is_null()) return;
    const std::string type = step.at("type").get<std::string>();
    if (type == "Sequence") {
      for (const Json& inner : step.at("processors")) read_post_processor(inner);
    } else if (type == "TemplateProcessing") {
      for (const Json& item : step.at("single")) {
        if (item.contains("Sequence")) break;
        const Json& special = step.at("special_tokens").at(text_of(item.at("SpecialToken"), "id"));
        for (const Json& id : special.at("ids")) spec_.before_prompt.push_back(id_of(id));
      }
    } else if (type == "RobertaProcessing") {
      spec_.before_prompt.push_back(id_of(step.at("cls").at(1)));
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

}  // namespace stagecoach
