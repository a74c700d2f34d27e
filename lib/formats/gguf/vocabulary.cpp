#include "formats/gguf/vocabulary.h"

#include <algorithm>
#include <unordered_map>

#include "base/strings.h"
#include "formats/gguf/added_tokens.h"
#include "formats/gguf/byte_pairs.h"
#include "formats/gguf/chat.h"
#include "formats/gguf/pieces.h"

#include "formats/gguf/word_pieces.h"
#include "model/architectures/unused_keys.h"
#include "text/tokenizer.h"

namespace stagecoach {
namespace {

/// With llama.cpp's numbers. It finds `kControl` and `kWhole` tokens before it splits a text, and shows only the
/// latter.
enum TokenKind : std::int32_t { kOrdinary = 1, kUnknown = 2, kControl = 3, kWhole = 4, kUnused = 5, kByte = 6 };

/// An entry for each row of the model's table.
struct TokenTable {
  std::vector<std::string> texts;
  std::vector<std::int32_t> kinds;
  std::unordered_map<std::string, Token> ids{};

  std::optional<Token> find(const std::string& text) const {
    return ids.contains(text) ? std::optional(ids.at(text)) : std::nullopt;
  }
  const std::string& text(Token id) const { return texts[static_cast<size_t>(id)]; }
};

TokenTable token_table(const TokenizerSpec& spec, size_t size) {
  TokenTable table{std::vector<std::string>(size), std::vector<std::int32_t>(size, kUnused)};
  const auto set = [&](Token id, std::string_view text, TokenKind kind) {
    // Gemma 3 lists a token for images that its text model lacks.
    if (static_cast<size_t>(id) >= size || text.empty()) return;
    table.texts[static_cast<size_t>(id)] = text;
    table.kinds[static_cast<size_t>(id)] = kind;
  };
  const bool pieces = spec.model.spelling == Spelling::kPlain;
  for (size_t index = 0; index < spec.model.ids.size(); ++index) {
    const Token id = spec.model.ids[index];
    if (static_cast<size_t>(id) >= size) {
      refuse_gguf("tokenizer", fmt::format("it has the id {}, and the model a vocabulary of {}", id, size),
                  "Use the tokenizer.json that belongs to the model.");
    }
    set(id, spec.model.texts[index], kOrdinary);
  }
  for (const AddedToken& token : spec.added_tokens) {
    if (token.special) {
      set(token.id, token.text, pieces && token.text == spec.model.unknown ? kUnknown : kControl);
    } else if (pieces && token.normalized) {
      set(token.id, replace_all(token.text, kMetaspace, " "), kWhole);
    } else {
      // No text has U+2581 before it is normalized, so only the merges make such a token.
      set(token.id, token.text, pieces && token.text.find(kMetaspace) != std::string::npos ? kOrdinary : kWhole);
    }
  }
  for (size_t id = 0; id < size; ++id) {
    if (table.kinds[id] == kUnused) table.texts[id] = fmt::format("[PAD{}]", id);
    if (table.ids.emplace(table.texts[id], static_cast<Token>(id)).second) continue;
    refuse_gguf(fmt::format("token \"{}\"", table.texts[id]), "it has two ids, and llama.cpp takes only one");
  }
  for (int byte = 0; pieces && byte < 256; ++byte) {
    if (const auto id = table.find(byte_piece(byte))) set(*id, byte_piece(byte), kByte);
  }
  return table;
}

TokenizerSpec tokenizer_spec_in(const fs::path& folder) {
  std::optional<TokenizerSpec> spec = find_tokenizer_spec(folder);
  if (!spec) return byte_tokenizer_spec();
  add_listed_tokens(folder, *spec);
  return std::move(*spec);
}

/// The tokenizer's own first, since a chat template knows that one as `eos_token`.
std::vector<Token> ending_tokens(const TextSource& source, const Tokenizer& tokenizer) {
  std::vector<Token> tokens;
  const auto add = [&](std::optional<Token> id) {
    if (id && static_cast<size_t>(*id) < source.vocab_size && std::ranges::count(tokens, *id) == 0) {
      tokens.push_back(*id);
    }
  };
  add(tokenizer.end_of_text());
  if (source.chat) add(tokenizer.find(source.chat->end_of_turn()));
  for (const Token id : source.stop_tokens) add(id);
  return tokens;
}

/// Without an end token llama.cpp would stop at a fixed id, which may be a comma. UTF-8 never has the byte 0xFF.
Token token_never_seen(const Tokenizer& tokenizer, const TokenTable& table) {
  if (const auto id = table.find(byte_piece(0xff))) return *id;
  if (const auto id = tokenizer.find("\xff")) return *id;
  refuse_gguf("tokenizer", "it has no token that ends a text, and llama.cpp needs one",
              "Set \"eos_token\" in tokenizer_config.json.");
}

void describe_endings(const TextSource& source, const Tokenizer& tokenizer, const TokenTable& table,
                      ServedVocabulary& served, GgufDraft& draft) {
  constexpr std::array kKeys{"eos", "eot", "eom"};
  std::vector<Token> tokens = ending_tokens(source, tokenizer);
  for (const Token id : tokens) served.stops.push_back(tokenizer.decode(id));
  if (source.chat && !source.chat->end_of_turn().empty() && !tokenizer.find(source.chat->end_of_turn())) {
    served.stops.push_back(source.chat->end_of_turn());
  }
  const size_t held = std::min(tokens.size(), kKeys.size());
  if (served.stops.size() > held) {
    draft.warnings.push_back(
        fmt::format("llama.cpp will not stop at {}: a GGUF file holds at most three stop tokens, and no longer text. "
                    "Pass it as \"stop\" in each request.",
                    quote_some({served.stops.begin() + static_cast<std::ptrdiff_t>(held), served.stops.end()})));
  }
  if (tokens.empty()) tokens.push_back(token_never_seen(tokenizer, table));
  for (size_t index = 0; index < std::min(tokens.size(), kKeys.size()); ++index) {
    draft.keys.add_count(fmt::format("tokenizer.ggml.{}_token_id", kKeys[index]), static_cast<size_t>(tokens[index]));
  }
  served.eos = table.text(tokens[0]);
}

/// llama.cpp adds its BOS to chats too, where only the template should decide.
void describe_start(const TextSource& source, const TokenizerSpec& spec, const TokenTable& table, std::string_view chat,
                    ServedVocabulary& served, GgufDraft& draft) {
  const std::vector<Token> start = spec.text_template.tokens_before();
  if (start.size() > 1 || (!start.empty() && static_cast<size_t>(start[0]) >= source.vocab_size)) {
    refuse_gguf("post-processor", "llama.cpp can put only one of the model's tokens before a prompt");
  }
  const std::optional<Token> named = table.find(read_special_tokens(source.folder)["bos_token"]);
  const Token bos = start.empty() ? named.value_or(table.ids.at(served.eos)) : start[0];
  served.bos = table.text(bos);
  served.adds_bos = !start.empty() && (chat.empty() || chat.starts_with(served.bos));
  if (!start.empty() && !served.adds_bos) {
    draft.warnings.push_back(
        fmt::format("the chat template does not start with {0}, so llama.cpp will not add it. Start a prompt that is "
                    "no chat with {0}.",
                    served.bos));
  }
  draft.keys.add_count("tokenizer.ggml.bos_token_id", static_cast<size_t>(bos));
  draft.keys.add_flag("tokenizer.ggml.add_bos_token", served.adds_bos);
  draft.keys.add_flag("tokenizer.ggml.add_eos_token", false);
}

void describe_tokens(const TokenizerSpec& spec, TokenTable table, std::string_view chat, GgufDraft& draft) {
  if (spec.word_piece) {
    describe_word_pieces(spec, table.texts, draft);
  } else if (!spec.is_bpe()) {
    describe_unigram(spec, table.texts.size(), draft);
  } else if (spec.model.spelling == Spelling::kPlain) {
    describe_pieces(spec, table.texts, chat, draft);
  } else {
    describe_byte_pairs(spec, draft);
  }
  if (std::ranges::count(spec.normalizations, Normalization::Kind::kNfc, &Normalization::kind) > 0) {
    draft.warnings.emplace_back(
        "the tokenizer puts text in Unicode's form NFC, and llama.cpp does not. Most text has that form; give it no "
        "other.");
  }
  draft.keys.add_texts("tokenizer.ggml.tokens", table.texts);
  draft.keys.add_integers("tokenizer.ggml.token_type", table.kinds);
  if (const auto unknown = table.find(spec.model.unknown)) {
    draft.keys.add_count("tokenizer.ggml.unknown_token_id", static_cast<size_t>(*unknown));
  }
}

}  // namespace

void describe_gguf_whole_texts(const TextSource& source, GgufDraft& draft) {
  // It refuses a template whose tokens the model lacks.
  const std::vector<TextTemplate::Part> parts =
      Tokenizer::load(source.folder, source.vocab_size).text_template().single;
  const TokenizerSpec spec = tokenizer_spec_in(source.folder);
  const auto lowercases =
      std::ranges::count(spec.normalizations, Normalization::Kind::kLowercase, &Normalization::kind);
  if (source.rules.lowercases && lowercases == 0) {
    refuse_gguf("\"do_lower_case\"", "llama.cpp would not lowercase the text");
  }
  describe_tokens(spec, token_table(spec, source.vocab_size), "", draft);
  check_added_tokens(spec, "", draft);

  const auto is_token = [](const TextTemplate::Part& part) { return part.kind == TextTemplate::Part::Kind::kToken; };
  const bool starts = !parts.empty() && is_token(parts.front());
  const bool ends = !parts.empty() && is_token(parts.back());
  if (parts.size() != 1U + (starts ? 1 : 0) + (ends ? 1 : 0) || (spec.word_piece && parts.size() != 3)) {
    refuse_gguf("post-processor", "llama.cpp puts one token before a text, and one after");
  }
  draft.keys.add_flag("tokenizer.ggml.add_bos_token", starts);
  draft.keys.add_flag("tokenizer.ggml.add_eos_token", ends);
  draft.keys.add_count("tokenizer.ggml.bos_token_id", static_cast<size_t>(parts.front().id));
  for (const char* key : {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.seperator_token_id"}) {
    draft.keys.add_count(key, static_cast<size_t>(parts.back().id));
  }
}

ServedVocabulary describe_gguf_vocabulary(const TextSource& source, GgufDraft& draft) {
  const Tokenizer tokenizer = Tokenizer::load(source.folder, source.vocab_size);
  const TokenizerSpec spec = tokenizer_spec_in(source.folder);
  TokenTable table = token_table(spec, source.vocab_size);
  // A server would leave these out of its answers.
  const std::vector<Token> ends = ending_tokens(source, tokenizer);
  for (const std::string& text : source.framing.answer_tokens) {
    const std::optional<Token> id = table.find(text);
    if (!id || std::ranges::count(ends, *id) > 0) continue;
    std::int32_t& kind = table.kinds[static_cast<size_t>(*id)];
    if (kind == kControl) kind = kWhole;
  }
  const std::string chat = source.chat ? sample_chat(*source.chat) : "";
  describe_tokens(spec, table, chat, draft);
  ServedVocabulary served;
  served.named_phi3 = check_added_tokens(spec, chat, draft);
  describe_endings(source, tokenizer, table, served, draft);
  describe_start(source, spec, table, chat, served, draft);
  return served;
}

}  // namespace stagecoach
