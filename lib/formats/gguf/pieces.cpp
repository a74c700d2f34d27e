#include "formats/gguf/pieces.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "text/unicode.h"

namespace stagecoach {
namespace {

/// By the two sides, with a space between them. No side has one.
using MergeRanks = std::unordered_map<std::string, size_t>;

/// What the merges make of a text.
struct Merged {
  size_t symbols = 0;
  size_t last_rank = 0;
};

Merged merge_alone(std::string_view text, const MergeRanks& ranks) {
  std::vector<std::string> symbols;
  for (; !text.empty(); text.remove_prefix(symbols.back().size())) {
    symbols.emplace_back(text.substr(0, first_character(text).bytes));
  }
  for (size_t last_rank = 0;;) {
    size_t best_rank = SIZE_MAX;
    size_t best = 0;
    for (size_t right = 1; right < symbols.size(); ++right) {
      const auto merge = ranks.find(symbols[right - 1] + " " + symbols[right]);
      if (merge == ranks.end() || merge->second >= best_rank) continue;
      best_rank = merge->second;
      best = right;
    }
    if (best == 0) return {symbols.size(), last_rank};
    symbols[best - 1] += symbols[best];
    symbols.erase(symbols.begin() + static_cast<std::ptrdiff_t>(best));
    last_rank = best_rank;
  }
}

/// Wherever a text has two neighbours that spell a token, they are the last two that the token's own text is merged
/// into. So the rank of that one merge serves as its score.
std::vector<float> scores_of(const TokenizerSpec& spec, std::span<const std::string> tokens) {
  MergeRanks ranks;
  for (size_t side = 0; side < spec.model.merges.size(); side += 2) {
    const std::string_view right = spec.model.merges[side + 1];
    ranks[fmt::format("{} {}", spec.model.merges[side], right)] = side / 2;
    if (spec.metaspace && spec.metaspace->splits && right.starts_with(kMetaspace)) {
      refuse_gguf("Metaspace with \"split\"", "llama.cpp would merge across the starts of words");
    }
  }
  std::set<std::string_view> found_whole;
  for (const AddedToken& token : spec.added_tokens) {
    if (token.text.find(kMetaspace) == std::string::npos) found_whole.insert(token.text);
  }
  std::vector<float> scores;
  for (const std::string& token : tokens) {
    const Merged merged = found_whole.contains(token) ? Merged{} : merge_alone(token, ranks);
    if (merged.symbols == 2 || (merged.symbols > 2 && spec.model.ignore_merges && !token.starts_with("<0x"))) {
      refuse_gguf(fmt::format("token \"{}\"", token),
                  "no merge makes it, so llama.cpp would not use it as the model does");
    }
    scores.push_back(-static_cast<float>(merged.last_rank));
  }
  return scores;
}

void require_every_byte(const TokenizerSpec& spec, std::span<const std::string> tokens) {
  const std::set<std::string_view> known(tokens.begin(), tokens.end());
  for (int byte = 0; byte < 256; ++byte) {
    const bool has_token = known.contains(byte_piece(byte)) || known.contains(std::string(1, static_cast<char>(byte)));
    if (spec.model.byte_fallback && has_token) continue;
    refuse_gguf("tokenizer", "llama.cpp needs \"byte_fallback\", with a token for each byte");
  }
}

/// Whether the normalizers put a space before every run of text.
bool prepends_in_normalizer(const TokenizerSpec& spec) {
  size_t prepends = 0;
  bool replaces = spec.metaspace.has_value();
  for (const auto& [kind, from, to, map] : spec.normalizations) {
    if (kind == Normalization::Kind::kNfc) continue;
    prepends += kind == Normalization::Kind::kPrepend ? 1 : 0;
    replaces = replaces || from == " ";
    if (to != kMetaspace || kind == Normalization::Kind::kReplaceSpaces || prepends > 1 ||
        (kind == Normalization::Kind::kReplace && from != " ")) {
      refuse_gguf("normalizer", "llama.cpp can only write spaces as U+2581, and put one before a text");
    }
  }
  if (!replaces || !spec.split_rules.empty()) {
    refuse_gguf("pre-tokenizer", "llama.cpp's SentencePiece splits nothing, and always writes spaces as U+2581");
  }
  return prepends > 0;
}

/// llama.cpp puts a space before every run of text between added tokens, or before none. Metaspace is in between, so
/// this chooses what is right for chats.
bool wants_space_prefix(const TokenizerSpec& spec, std::string_view chat, GgufDraft& draft) {
  using Prepend = Metaspace::Prepend;
  if (prepends_in_normalizer(spec)) return true;
  const Prepend prepend = spec.metaspace ? spec.metaspace->prepend : Prepend::kNever;
  if (prepend == Prepend::kNever) return false;
  std::set<bool> spaced;
  AddedTokenFinder(spec.added_tokens)
      .split(
          chat, [](Token, size_t) {},
          [&](std::string_view run) {
            spaced.insert((prepend == Prepend::kAlways || run.data() == chat.data()) && !run.starts_with(' '));
          });
  if (spaced.size() > 1) {
    refuse_gguf("Metaspace",
                "it puts a space before only some parts of a chat, and llama.cpp before all of them or none",
                "Train with a --chat-template that starts with a special token, or use --format hf.");
  }
  if (spaced.contains(false)) {
    draft.warnings.emplace_back(
        "so that chats get the model's ids, llama.cpp will put no space before a text. Start a prompt that is no chat "
        "with one.");
    return false;
  }
  draft.warnings.push_back(
      fmt::format("llama.cpp puts a space before a text that starts with one{}, and the model's "
                  "tokenizer does not. Such a text gets other ids.",
                  prepend == Prepend::kFirst ? " or follows a special token" : ""));
  return true;
}

}  // namespace

void describe_pieces(const TokenizerSpec& spec, std::span<const std::string> tokens, std::string_view chat,
                     GgufDraft& draft) {
  require_every_byte(spec, tokens);
  draft.keys.add_text("tokenizer.ggml.model", "llama");
  draft.keys.add_text("tokenizer.ggml.pre", "default");
  draft.keys.add_flag("tokenizer.ggml.add_space_prefix", wants_space_prefix(spec, chat, draft));
  draft.keys.add_numbers("tokenizer.ggml.scores", scores_of(spec, tokens));
}

}  // namespace stagecoach
