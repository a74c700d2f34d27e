#include "text/tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "text/tokenizer_files.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

constexpr size_t kByteTokens = 256;
constexpr std::string_view kWayRound = "tokenize the text with another tool and give the ids as a token file (.bin)";

std::vector<AddedToken> tokens_found(const TokenizerSpec& spec, bool after_normalization) {
  std::vector<AddedToken> tokens;
  for (const AddedToken& token : spec.added_tokens) {
    if (token.normalized != after_normalization) continue;
    tokens.push_back(token);
    if (token.normalized && spec.nfc) tokens.back().text = to_nfc(token.text);
  }
  return tokens;
}

/// Whether a run of letters or of digits ends here. Split patterns start afresh at such a place, whatever came before.
bool ends_run(std::string_view text, size_t offset) {
  const CharacterKind before = kind_of(last_character(text.substr(0, offset)));
  const CharacterKind after = kind_of(first_character(text.substr(offset)));
  return (before == CharacterKind::kLetter || before == CharacterKind::kNumber) && after != before &&
         after != CharacterKind::kMark;
}

void require_byte_model(const fs::path& model_folder, size_t vocab_size) {
  const std::string model = model_folder.empty() ? "the model" : model_folder.string();
  for (const char* name : {"tokenizer.model", "spiece.model", "vocab.json", "vocab.txt"}) {
    if (!file_in(model_folder, name)) continue;
    throw InputError("{} has {}{} but no tokenizer.json. Add that file, or {}.", model, name,
                     extension_of(name) == ".model" ? " (SentencePiece)" : "", kWayRound);
  }
  if (vocab_size == kByteTokens) return;
  throw InputError("{} has no tokenizer.json, and its vocabulary of {} is not the 256 bytes. Add that file, or {}.",
                   model, vocab_size, kWayRound);
}

}  // namespace

struct Tokenizer::Stages {
  Stages(const TokenizerSpec& spec, const std::string& where)
      : added(spec.added_tokens),
        raw_finder(tokens_found(spec, false)),
        nfc(spec.nfc),
        normalized_finder(tokens_found(spec, true)),
        splitter(spec.split_rules, where),
        bpe(spec.bpe, where),
        before_prompt(spec.before_prompt),
        after_prompt(spec.after_prompt) {
    for (const AddedToken& token : added) cut_context = std::max(cut_context, 2 * token.text.size());
  }

  void encode(std::string_view text, std::vector<Token>& ids) const {
    std::vector<Bpe::Symbol> scratch;
    const auto encode_word = [&](std::string_view word) { bpe.encode(word, ids, scratch); };
    const auto encode_words = [&](std::string_view words) { splitter.split(words, encode_word); };
    raw_finder.split(text, ids, [&](std::string_view raw) {
      normalized_finder.split(nfc ? std::string_view(to_nfc(raw)) : raw, ids, encode_words);
    });
  }

  /// Tries the cut on the text around it, which shows up an added token across it or a space put before it.
  bool cut_changes_nothing(std::string_view text, size_t cut) const {
    const size_t begin = character_start(text, cut - std::min(cut, cut_context));
    const size_t end = character_start(text, cut + cut_context);
    std::vector<Token> together;
    std::vector<Token> apart;
    encode(text.substr(begin, end - begin), together);
    encode(text.substr(begin, cut - begin), apart);
    encode(text.substr(cut, end - cut), apart);
    return together == apart;
  }

  std::vector<AddedToken> added;
  AddedTokenFinder raw_finder;
  bool nfc;
  AddedTokenFinder normalized_finder;
  Splitter splitter;
  Bpe bpe;
  std::vector<Token> before_prompt;
  std::vector<Token> after_prompt;
  size_t cut_context = 256;
};

Tokenizer::Tokenizer(std::unique_ptr<const Stages> stages, size_t vocab_size)
    : stages_(std::move(stages)), vocab_size_(vocab_size) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Tokenizer Tokenizer::load(const fs::path& model_folder, size_t vocab_size, bool listed_tokens) {
  const std::optional<fs::path> path = file_in(model_folder, "tokenizer.json");
  if (!path) require_byte_model(model_folder, vocab_size);
  Tokenizer tokenizer(nullptr, vocab_size);
  if (path) {
    TokenizerSpec spec = read_tokenizer_spec(*path);
    if (listed_tokens) add_listed_tokens(model_folder, spec);
    tokenizer.stages_ = std::make_unique<Stages>(spec, path->string());
  }

  const std::optional<std::string> eos_text = read_eos_token(model_folder);
  for (const std::optional<Token> id :
       {eos_text ? tokenizer.find(*eos_text) : std::nullopt, read_eos_token_id(model_folder),
        tokenizer.find("<|endoftext|>")}) {  // the last is GPT-2's default, which its configs may leave out
    if (!tokenizer.end_of_text_ && id && static_cast<size_t>(*id) < vocab_size) tokenizer.end_of_text_ = id;
  }
  return tokenizer;
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  if (!stages_) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
    return {bytes, bytes + text.size()};
  }
  if (!is_utf8(text)) throw InputError("the text to tokenize is not valid UTF-8.");
  std::vector<Token> ids;
  stages_->encode(text, ids);
  for (const Token id : ids) {
    if (static_cast<size_t>(id) < vocab_size_) continue;
    throw InputError(
        "the tokenizer gives \"{}\" the id {}, which is outside the model's vocabulary of {}. Use the tokenizer.json "
        "that belongs to the model.",
        decode(id), id, vocab_size_);
  }
  return ids;
}

std::vector<Token> Tokenizer::encode_prompt(std::string_view text) const {
  std::vector<Token> ids = encode(text);
  if (!stages_) return ids;
  ids.insert(ids.begin(), stages_->before_prompt.begin(), stages_->before_prompt.end());
  ids.insert(ids.end(), stages_->after_prompt.begin(), stages_->after_prompt.end());
  for (const Token id : ids) {
    if (static_cast<size_t>(id) < vocab_size_) continue;
    throw InputError("the tokenizer adds id {} to a prompt, outside the model's vocabulary of {}.", id, vocab_size_);
  }
  return ids;
}

std::string Tokenizer::decode(Token token) const {
  if (!stages_) return static_cast<size_t>(token) < kByteTokens ? std::string(1, static_cast<char>(token)) : "";
  for (const AddedToken& added : stages_->added) {
    if (added.id == token) return added.text;
  }
  return std::string(stages_->bpe.vocabulary().bytes(token));
}

std::optional<Token> Tokenizer::find(std::string_view token_text) const {
  if (!stages_) return token_text.size() == 1 ? std::optional(encode(token_text)[0]) : std::nullopt;
  for (const AddedToken& added : stages_->added) {
    if (added.text == token_text) return added.id;
  }
  return stages_->bpe.vocabulary().find(token_text);
}

size_t Tokenizer::cut_margin() const { return stages_ ? stages_->cut_context : 0; }

std::optional<size_t> Tokenizer::next_cut(std::string_view text, size_t from) const {
  for (size_t cut = from; cut + cut_margin() < text.size(); ++cut) {
    if (!stages_) return cut;
    if (character_start(text, cut) != cut || !ends_run(text, cut)) continue;
    if (stages_->cut_changes_nothing(text, cut)) return cut;
    cut += cut_margin();  // keeps the search linear where no cut holds
  }
  return std::nullopt;
}

}  // namespace stagecoach
