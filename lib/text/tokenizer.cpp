#include "text/tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "text/tokenizer_files.h"
#include "text/unicode.h"
#include "text/word_cutter.h"

namespace stagecoach {
namespace {

constexpr size_t kByteTokens = 256;
constexpr std::string_view kWayRound = "tokenize the text with another tool and give the ids as a token file (.bin)";

std::vector<AddedToken> tokens_found(const TokenizerSpec& spec, bool after_normalization) {
  std::vector<AddedToken> tokens;
  for (const AddedToken& token : spec.added_tokens) {
    if (token.normalized != after_normalization) continue;
    tokens.push_back(token);
    if (token.normalized) tokens.back().text = normalized(token.text, spec.normalizations, false);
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
  for (const char* name : {"spiece.model", "sentencepiece.bpe.model"}) {
    if (!file_in(model_folder, name)) continue;
    throw MissingFile(model_folder / "tokenizer.json",
                      fmt::format("{} has {} but no tokenizer.json. Add that file, or {}.", model, name, kWayRound));
  }
  if (vocab_size == kByteTokens) return;
  throw MissingFile(
      model_folder / "tokenizer.json",
      fmt::format("{} has no tokenizer.json, and its vocabulary of {} is not the 256 bytes. Add that file, or {}.",
                  model, vocab_size, kWayRound));
}

}  // namespace

struct Tokenizer::Stages {
  Stages(const TokenizerSpec& spec, const std::string& where)
      : added(spec.added_tokens),
        raw_finder(tokens_found(spec, false)),
        normalizations(spec.normalizations),
        metaspace(spec.metaspace),
        normalized_finder(tokens_found(spec, true)),
        splitter(spec.split_rules, where),
        cutter(spec, where),
        plain(spec.model.spelling == Spelling::kPlain),
        splits_first(!spec.split_rules.empty()),
        text_template(spec.text_template),
        before_prompt(spec.text_template.tokens_before()) {
    for (const AddedToken& token : added) cut_context = std::max(cut_context, 2 * token.text.size());
  }

  /// Where a run of text between added tokens lies.
  enum class Place { kFirst, kContinuing, kAfterToken };

  static Place place_of(size_t offset, bool continues) {
    return offset > 0 ? Place::kAfterToken : continues ? Place::kContinuing : Place::kFirst;
  }

  void encode_with_metaspace(std::string_view run, const Metaspace& rule, Place place,
                             FunctionRef<void(std::string_view)> encode_word) const {
    std::string text = replace_all(run, " ", kMetaspace);
    const bool prepends = place == Place::kFirst
                              ? rule.prepend != Metaspace::Prepend::kNever
                              : place == Place::kAfterToken && rule.prepend == Metaspace::Prepend::kAlways;
    if (prepends && !text.starts_with(kMetaspace)) text.insert(0, kMetaspace);
    for (size_t start = 0, end = 0; start < text.size(); start = end) {
      end = std::min(rule.splits ? text.find(kMetaspace, start + 1) : text.size(), text.size());
      encode_word(std::string_view(text).substr(start, end - start));
    }
  }

  void encode_run(std::string_view raw, Place place, std::vector<Token>& ids) const {
    std::vector<Bpe::Symbol> scratch;
    const auto encode_word = [&](std::string_view word) { cutter.encode(word, ids, scratch); };
    const auto add = [&](Token id, size_t /*end*/) {
      ids.push_back(id);
      place = Place::kAfterToken;
    };
    const std::string changed =
        normalizations.empty() ? "" : normalized(raw, normalizations, place == Place::kContinuing);
    normalized_finder.split(normalizations.empty() ? raw : changed, add, [&](std::string_view words) {
      if (!metaspace) return splitter.split(words, encode_word);
      if (!splits_first) return encode_with_metaspace(words, *metaspace, place, encode_word);
      splitter.split(
          words, [&](std::string_view word) { encode_with_metaspace(word, *metaspace, Place::kFirst, encode_word); });
    });
  }

  void encode(std::string_view text, bool continues, std::vector<Token>& ids) const {
    raw_finder.split(
        text, [&](Token id, size_t /*end*/) { ids.push_back(id); },
        [&](std::string_view raw) {
          encode_run(raw, place_of(static_cast<size_t>(raw.data() - text.data()), continues), ids);
        });
  }

  /// Tries the cut on the text around it, which shows up an added token across it or a space put before it.
  bool cut_changes_nothing(std::string_view text, size_t cut) const {
    const size_t begin = character_start(text, cut - std::min(cut, cut_context));
    const size_t end = character_start(text, cut + cut_context);
    std::vector<Token> together;
    std::vector<Token> apart;
    encode(text.substr(begin, end - begin), true, together);
    encode(text.substr(begin, cut - begin), true, apart);
    encode(text.substr(cut, end - cut), true, apart);
    return together == apart;
  }

  std::vector<AddedToken> added;
  AddedTokenFinder raw_finder;
  std::vector<Normalization> normalizations;
  std::optional<Metaspace> metaspace;
  AddedTokenFinder normalized_finder;
  Splitter splitter;
  WordCutter cutter;
  bool plain;
  /// Each word then gets its own metaspace.
  bool splits_first;
  TextTemplate text_template;
  std::vector<Token> before_prompt;
  size_t cut_context = 256;
};

Tokenizer::Tokenizer(std::unique_ptr<const Stages> stages, size_t vocab_size)
    : stages_(std::move(stages)), vocab_size_(vocab_size) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Tokenizer Tokenizer::load(const fs::path& model_folder, size_t vocab_size) {
  return load(model_folder, vocab_size, [&](TokenizerSpec& spec) { add_listed_tokens(model_folder, spec); });
}

Tokenizer Tokenizer::load(const fs::path& model_folder, size_t vocab_size, FunctionRef<void(TokenizerSpec&)> complete) {
  std::optional<TokenizerSpec> spec = find_tokenizer_spec(model_folder);
  if (!spec) require_byte_model(model_folder, vocab_size);
  Tokenizer tokenizer(nullptr, vocab_size);
  if (spec) {
    complete(*spec);
    tokenizer.stages_ = std::make_unique<Stages>(*spec, tokenizer_file_in(model_folder).value_or("").string());
  }

  const std::optional<std::string> eos_text = read_eos_token(model_folder);
  for (const std::optional<Token> id :
       {eos_text ? tokenizer.find(*eos_text) : std::nullopt, read_eos_token_id(model_folder),
        tokenizer.find("<|endoftext|>")}) {  // the last is GPT-2's default, which its configs may leave out
    if (!tokenizer.end_of_text_ && id && static_cast<size_t>(*id) < vocab_size) tokenizer.end_of_text_ = id;
  }
  return tokenizer;
}

std::vector<Token> Tokenizer::encode(std::string_view text) const { return encode_part(text, false); }

std::vector<Token> Tokenizer::encode_continuation(std::string_view text) const { return encode_part(text, true); }

std::vector<Token> Tokenizer::encode_part(std::string_view text, bool continues) const {
  if (!stages_) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
    return {bytes, bytes + text.size()};
  }
  if (!is_utf8(text)) throw InputError("the text to tokenize is not valid UTF-8.");
  std::vector<Token> ids;
  stages_->encode(text, continues, ids);
  require_in_vocabulary(ids);
  return ids;
}

void Tokenizer::require_in_vocabulary(std::span<const Token> ids) const {
  for (const Token id : ids) {
    if (static_cast<size_t>(id) < vocab_size_) continue;
    throw InputError(
        "the tokenizer gives \"{}\" the id {}, which is outside the model's vocabulary of {}. Use the tokenizer.json "
        "that belongs to the model.",
        decode(id), id, vocab_size_);
  }
}

std::vector<Token> Tokenizer::encode_prompt(std::string_view text) const {
  std::vector<Token> ids = encode(text);
  if (!stages_) return ids;
  const std::vector<Token>& start = stages_->before_prompt;
  require_in_vocabulary(start);
  if (std::ranges::mismatch(start, ids).in1 != start.end()) ids.insert(ids.begin(), start.begin(), start.end());
  return ids;
}

const TextTemplate& Tokenizer::text_template() const {
  static const TextTemplate kBare;
  if (!stages_) return kBare;
  for (const auto* parts : {&stages_->text_template.single, &stages_->text_template.pair}) {
    for (const TextTemplate::Part& part : *parts) require_in_vocabulary({&part.id, 1});
  }
  return stages_->text_template;
}

std::vector<Token> Tokenizer::encode_spans(std::string_view text, std::vector<Range>& spans) const {
  if (!stages_ || !is_utf8(text)) return encode(text);
  std::vector<Token> ids;
  // The spans' edges in turn: the even ones are beginnings.
  size_t edge = 0;
  const auto offset = [&]() -> size_t& { return edge % 2 == 0 ? spans[edge / 2].begin : spans[edge / 2].end; };
  const auto is_before = [&](size_t end) {
    return edge < 2 * spans.size() && offset() + (edge % 2 == 0 ? 1 : 0) <= end;
  };
  const auto add_token = [&](Token id, size_t end) {
    for (; is_before(end); ++edge) offset() = ids.size() + edge % 2;
    ids.push_back(id);
  };
  stages_->raw_finder.split(text, add_token, [&](std::string_view raw) {
    const auto start = static_cast<size_t>(raw.data() - text.data());
    const auto first = std::ssize(ids);
    stages_->encode_run(raw, Stages::place_of(start, false), ids);
    for (; is_before(start + raw.size()); ++edge) {
      std::vector<Token> before;
      const std::string_view part = raw.substr(0, character_start(raw, offset() - std::min(offset(), start)));
      stages_->encode_run(part, Stages::place_of(start, false), before);
      const auto [own, shared] = std::mismatch(before.begin(), before.end(), ids.begin() + first, ids.end());
      const bool straddles = edge % 2 == 1 && own != before.end() && shared != ids.end();
      offset() = static_cast<size_t>(shared - ids.begin()) + (straddles ? 1 : 0);
    }
  });
  for (; edge < 2 * spans.size(); ++edge) offset() = ids.size();
  require_in_vocabulary(ids);
  return ids;
}

bool Tokenizer::adds_first_space() const {
  if (!stages_) return false;
  return std::ranges::count(stages_->normalizations, Normalization::Kind::kPrepend, &Normalization::kind) > 0 ||
         stages_->metaspace.value_or(Metaspace{Metaspace::Prepend::kNever}).prepend != Metaspace::Prepend::kNever;
}

std::string Tokenizer::decode(Token token) const {
  if (!stages_) return static_cast<size_t>(token) < kByteTokens ? std::string(1, static_cast<char>(token)) : "";
  for (const AddedToken& added : stages_->added) {
    if (added.id == token) return stages_->plain ? replace_all(added.text, kMetaspace, " ") : added.text;
  }
  return stages_->cutter.decode(token);
}

std::optional<Token> Tokenizer::find(std::string_view token_text) const {
  if (!stages_) return token_text.size() == 1 ? std::optional(encode(token_text)[0]) : std::nullopt;
  for (const AddedToken& added : stages_->added) {
    if (added.text == token_text) return added.id;
  }
  return stages_->cutter.vocabulary().find(token_text);
}

bool Tokenizer::is_added(Token token) const {
  return stages_ && std::ranges::count(stages_->added, token, &AddedToken::id) > 0;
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
