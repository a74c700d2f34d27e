#include "runtime/token_choice.h"

#include <cmath>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "formats/model_description.h"
#include "text/tokenizer.h"

namespace stagecoach {
namespace {

std::set<Token> added_tokens_in(const Dataset& data, const Tokenizer& tokenizer) {
  constexpr size_t kSamplesRead = 1024;
  const size_t samples = data.summary().samples;
  std::set<Token> tokens;
  Sample sample;
  for (size_t index = 0; index < samples; index += ceil_div(samples, kSamplesRead)) {
    data.read(index, sample);
    tokens.insert(sample.tokens.begin(), sample.tokens.end());
    tokens.insert(sample.labels.begin(), sample.labels.end());
  }
  std::erase_if(tokens, [&](Token token) { return !tokenizer.is_added(token); });
  return tokens;
}

double row_product(const std::vector<float>& a, const std::vector<float>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Tokens that never occurred keep rows near zero, or all drift to the same one.
std::set<Token> with_blank_rows(const std::set<Token>& tokens, const ModelSpec& spec, const WeightFiles& weights) {
  constexpr size_t kUsualRows = 64;
  double usual = 0;
  for (size_t index = 0; index < kUsualRows; ++index) {
    const std::vector<float> row = weights.head_row(spec, static_cast<Token>(index * spec.vocab_size / kUsualRows));
    usual += row_product(row, row) / kUsualRows;
  }
  std::map<Token, std::vector<float>> rows;
  for (const Token token : tokens) rows[token] = weights.head_row(spec, token);
  std::set<Token> blank;
  for (const auto& [token, row] : rows) {
    const double square = row_product(row, row);
    if (square < 1e-3 * usual) blank.insert(token);
    for (const auto& [other, theirs] : rows) {
      if (other != token && row_product(row, theirs) > 0.9999 * std::sqrt(square * row_product(theirs, theirs))) {
        blank.insert(token);
      }
    }
  }
  return blank;
}

std::set<Token> untrained_tokens(const ModelSource& source, const Tokenizer& tokenizer, const Dataset& data) {
  if (!source.weights || data.summary().chat_template.empty()) return {};
  std::set<Token> tokens = added_tokens_in(data, tokenizer);
  std::vector<Token> ends = stop_tokens(source);
  if (const std::optional<Token> end = tokenizer.end_of_text()) ends.push_back(*end);
  const auto is_end = [&](Token token) { return std::ranges::count(ends, token) > 0; };
  // A model that does not stop at the template's end of turn was never tuned with that template.
  if (const std::optional<Token> end = data.summary().stop_token; end && tokens.contains(*end) && !is_end(*end)) {
    const std::vector<Token> starts = tokenizer.encode_prompt("");
    std::erase_if(tokens, [&](Token token) { return is_end(token) || std::ranges::count(starts, token) > 0; });
    return tokens;
  }
  // An adapter may have trained the rows that the files hold.
  return source.merged.empty() ? with_blank_rows(tokens, source.spec, *source.weights) : std::set<Token>();
}

std::set<Token> named_tokens(const std::vector<std::string>& words, const Tokenizer& tokenizer) {
  std::set<Token> tokens;
  for (const std::string& word : words) {
    const std::optional<Token> token = tokenizer.find(word);
    if (!token) {
      throw InputError(
          "--train-tokens: {} is not one token of the model. Give auto, none, or tokens as they are written.",
          to_repr(word));
    }
    tokens.insert(*token);
  }
  return tokens;
}

std::string spell(const std::set<Token>& tokens, const Tokenizer& tokenizer) {
  std::vector<std::string> words;
  words.reserve(tokens.size());
  for (const Token token : tokens) words.push_back(to_repr(tokenizer.decode(token)));
  return join(words, ", ");
}

}  // namespace

std::vector<Token> choose_trained_tokens(const Console& console, const ModelSettings& settings,
                                         const DataOptions& options, const ModelSource& source, const Dataset& data) {
  const std::vector<std::string>& words = settings.train_tokens;
  const auto is = [&](const char* word) { return words == std::vector<std::string>{word}; };
  const bool automatic = words.empty() || is("auto");
  if (source.spec.sequence_head) {
    if (settings.token_ids.empty() && (automatic || is("none"))) return {};
    throw InputError("--train-tokens is only for a model that writes text.");
  }
  if (const std::optional<LoraSettings> lora = settings.options(source, {}).lora;
      lora && source.spec.changes_tables(*lora) && (automatic || is("none"))) {
    return settings.token_ids;
  }
  if (words.empty() && data.summary().chat_template.empty()) return settings.token_ids;
  const Tokenizer tokenizer = options.reading.dialect->load_tokenizer(options);
  std::set<Token> untrained = untrained_tokens(source, tokenizer, data);
  std::set<Token> chosen = automatic ? untrained : is("none") ? std::set<Token>() : named_tokens(words, tokenizer);
  if (const std::set<Token> inherited(settings.token_ids.begin(), settings.token_ids.end()); !inherited.empty()) {
    if (!automatic && chosen != inherited) {
      throw InputError(
          "--train-tokens: the adapter in {} trains {}. Leave the option out, and the run goes on with those.",
          settings.lora_init.string(), spell(inherited, tokenizer));
    }
    chosen = inherited;
  }
  if (!chosen.empty()) console.note("LoRA also trains the rows of " + spell(chosen, tokenizer));
  if (chosen.empty() && is("auto")) console.note("--train-tokens auto found no token that the model has yet to learn.");
  std::erase_if(untrained, [&](Token token) { return chosen.contains(token); });
  if (!untrained.empty()) {
    console.warn(
        fmt::format("the model seems not to have learnt the chat template's {}, and LoRA leaves their rows frozen, so "
                    "the tuned model may never end its turn. --train-tokens auto trains them.",
                    spell(untrained, tokenizer)));
  }
  return settings.token_ids.empty() ? std::vector(chosen.begin(), chosen.end()) : settings.token_ids;
}

}  // namespace stagecoach
