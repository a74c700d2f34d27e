#include "infer/conversation.h"
#include "base/error.h"

namespace stagecoach {
namespace {

/// With no other prompt to fill a product, long pieces are the faster.
constexpr size_t kLonePromptPiece = 512;

ModelSource find_to_converse(const Console& console, const InferenceSettings& settings) {
  require_system_text(settings.data.reading);
  ModelSource source = settings.model.find(console.notes());
  console.warn_of(source.warnings);
  if (!source.weights) console.warn(source.name + " has no weights, so random ones write the text.");
  return source;
}

ModelHosting lone_hosting(const Console& console, const InferenceSettings& settings) {
  const HostSurvey survey = share_hosts({RankEnvironment::here(settings.hosts)}, settings.hosts.precision);
  if (survey.precision_warning) console.warn(*survey.precision_warning);
  return {settings.hosts.threads.value_or(available_cores()), survey.precision, settings.model.base_bits};
}

}  // namespace

Conversation::Conversation(const Console& console, const InferenceSettings& settings,
                           const GenerationSettings& generation, bool chat)
    : source_(find_to_converse(console, settings)),
      chat_(chat ? std::optional(ChatTemplate::load(source_.folder, settings.data.chat_template)) : std::nullopt),
      whole_(source_, lone_hosting(console, settings), generation.seed),
      answerer_(whole_, generation, kLonePromptPiece, chat_ ? chat_->end_of_turn() : ""),
      key_(generation.key()) {
  if (const std::optional<std::string>& system = settings.data.reading.system) messages_.push_back({"system", *system});
}

std::vector<Token> Conversation::encode_text(std::string_view prompt) const {
  std::vector<Token> tokens = whole_.tokenizer.encode_prompt(prompt);
  if (!tokens.empty()) return tokens;
  // With nothing to continue, start as after the end of a document.
  const std::optional<Token> end = whole_.tokenizer.end_of_text();
  return end ? std::vector{*end} : whole_.tokenizer.encode("\n");
}

FinishReason Conversation::answer(const std::string& prompt, Sink sink) {
  messages_.push_back({"user", prompt});
  const std::vector<Token> tokens = chat_ ? whole_.tokenizer.encode(chat_->prompt(messages_)) : encode_text(prompt);
  if (const size_t positions = whole_.model.options().positions; tokens.size() > positions) {
    throw InputError("--prompt has {} tokens, but {} can take {}. Shorten it.", tokens.size(), source_.name, positions);
  }
  const Prompt asked{tokens, chat_ ? PromptKind::kChat : PromptKind::kText, key_, draws_};
  const Answer answer = answerer_.answer({&asked, 1}, [&](size_t, std::string_view text) { sink(text); }).front();
  draws_ += answer.tokens;
  messages_.push_back({"assistant", answer.text});
  return answer.finish;
}

}  // namespace stagecoach
