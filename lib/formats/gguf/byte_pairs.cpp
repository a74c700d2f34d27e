#include "formats/gguf/byte_pairs.h"

#include <algorithm>

#include "base/strings.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

struct NamedSplit {
  std::string_view name;
  std::vector<std::string> patterns;
  /// As `BpeSpec::ignore_merges`, which the name decides too.
  bool ignores_merges = false;
  /// llama.cpp runs a simpler pattern in place of one that tells letters by their case.
  bool approximate = false;
};

std::vector<NamedSplit> named_splits() {
  const std::string gpt2(kGpt2Pattern);
  const std::string endings = R"((?i:'s|'t|'re|'ve|'m|'ll|'d))";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const auto by_letters = [&](const std::string& digits) {
    return endings + "|" + lead + R"(\p{L}+|)" + digits + R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)" + spaces;
  };
  const auto by_case = [&](const std::string& ending, const std::string& digits) {
    const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
    const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
    return lead + upper + "*" + lower + "+" + ending + "|" + lead + upper + "+" + lower + "*" + ending + "|" + digits +
           R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*)" + spaces;
  };
  const std::string one = R"(\p{N})";
  const std::string three = R"(\p{N}{1,3})";
  return {{"gpt-2", {gpt2}},
          {"smollm", {one, gpt2}},
          {"llama-bpe", {by_letters(three)}, true},
          {"dbrx", {by_letters(three)}},
          {"qwen2", {by_letters(one)}},
          {"qwen35", {endings + "|" + lead + R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" + spaces}},
          {"tekken", {by_case("", one)}, true, true},
          {"gpt-4o", {by_case(endings + "?", three)}, false, true}};
}

[[noreturn]] void refuse_split(std::string_view reason) { refuse_gguf("pre-tokenizer", reason); }

std::vector<std::string> split_patterns(const TokenizerSpec& spec) {
  std::vector<std::string> patterns;
  for (const SplitRule& rule : spec.split_rules) {
    if (rule.add_prefix_space) refuse_split("llama.cpp has no \"add_prefix_space\" for byte-level BPE");
    if (rule.pattern.empty()) continue;
    // A pattern that ends so leaves no gaps.
    const bool keeps_all = rule.keep_matches && (rule.keep_gaps || rule.pattern.ends_with(R"(|\s+)"));
    if (rule.literal || !keeps_all) refuse_split("llama.cpp has no Split that removes text, or that takes a String");
    patterns.push_back(rule.pattern);
  }
  return patterns;
}

/// A token that is a word by itself, but which the merges do not make. Only for those does "ignore_merges" matter.
std::optional<std::string> word_beyond_merges(const TokenizerSpec& spec) {
  BpeSpec merging = spec.model;
  merging.ignore_merges = false;
  const Bpe bpe(merging, "tokenizer.json");
  const Splitter splitter(spec.split_rules, "tokenizer.json");
  std::vector<Bpe::Symbol> scratch;
  for (const Token id : spec.model.ids) {
    const std::string_view text = bpe.vocabulary().bytes(id);
    std::vector<Token> ids;
    bpe.encode(text, ids, scratch);
    if (ids.size() <= 1 || !is_utf8(text) || std::ranges::count(spec.added_tokens, id, &AddedToken::id) > 0) continue;
    size_t words = 0;
    splitter.split(text, [&](std::string_view) { ++words; });
    if (words == 1) return std::string(text);
  }
  return std::nullopt;
}

NamedSplit name_split(const TokenizerSpec& spec) {
  const std::vector<std::string> patterns = split_patterns(spec);
  std::vector<NamedSplit> fitting = named_splits();
  std::erase_if(fitting, [&](const NamedSplit& split) { return split.patterns != patterns; });
  if (fitting.empty()) {
    refuse_split(patterns.empty() ? "llama.cpp has none that leaves a text whole"
                                  : "none of llama.cpp's is known to split by " + join(patterns, " and then by "));
  }
  const auto same = std::ranges::find(fitting, spec.model.ignore_merges, &NamedSplit::ignores_merges);
  if (same != fitting.end()) return *same;
  if (const auto word = word_beyond_merges(spec)) {
    refuse_gguf("\"ignore_merges\"",
                fmt::format("llama.cpp's pre-tokenizer {} has it {}, which changes the word \"{}\"", fitting[0].name,
                            fitting[0].ignores_merges ? "on" : "off", *word));
  }
  return fitting[0];
}

void require_no_unknown(const BpeSpec& bpe) {
  if (bpe.unknown.empty()) return;
  const Vocabulary vocabulary(bpe.texts, bpe.ids);
  // UTF-8 has no byte above 0xf4, and neither 0xc0 nor 0xc1.
  for (int byte = 0; byte <= 0xf4; ++byte) {
    if (byte == 0xc0 || byte == 0xc1 || vocabulary.find(std::string(1, static_cast<char>(byte)))) continue;
    refuse_gguf("\"unk_token\"", fmt::format("llama.cpp would drop the byte {:#04x}, which has no token", byte));
  }
}

}  // namespace

void describe_byte_pairs(const TokenizerSpec& spec, GgufDraft& draft) {
  if (std::ranges::any_of(spec.normalizations,
                          [](const auto& step) { return step.kind != Normalization::Kind::kNfc; })) {
    refuse_gguf("normalizer", "llama.cpp has neither Prepend nor Replace for byte-level BPE");
  }
  require_no_unknown(spec.model);
  const NamedSplit split = name_split(spec);
  if (split.approximate) {
    draft.warnings.push_back(
        fmt::format("llama.cpp's pre-tokenizer {} knows the case only of ASCII letters, and splits words at combining "
                    "marks. Words with other capitals, or with such marks, may get other ids.",
                    split.name));
  }
  std::vector<std::string> merges;
  for (size_t index = 0; index < spec.model.merges.size(); index += 2) {
    merges.push_back(fmt::format("{} {}", spec.model.merges[index], spec.model.merges[index + 1]));
  }
  draft.keys.add_text("tokenizer.ggml.model", "gpt2");
  draft.keys.add_text("tokenizer.ggml.pre", split.name);
  draft.keys.add_texts("tokenizer.ggml.merges", merges);
}

TokenizerSpec byte_tokenizer_spec() {
  // A byte that is not printable is spelled by one of the 68 code points from 256, which so come last.
  std::array<std::string, 256> spellings;
  for (std::int32_t code = 0; code < 256 + 68; ++code) {
    const std::string byte = bytes_of_token(to_utf8(code));
    if (byte.size() == 1) spellings[static_cast<unsigned char>(byte[0])] = to_utf8(code);
  }
  TokenizerSpec spec;
  spec.split_rules.push_back({std::string(kGpt2Pattern)});
  for (const std::string& spelling : spellings) {
    spec.model.ids.push_back(static_cast<Token>(spec.model.texts.size()));
    spec.model.texts.push_back(spelling);
  }
  return spec;
}

}  // namespace stagecoach
