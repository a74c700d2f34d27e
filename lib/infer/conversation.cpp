#include "infer/conversation.h"
#include "base/error.h"
#include "data/whole/whole_dataset.h"
#include "formats/model_description.h"
#include "infer/classifier.h"
#include "runtime/shared_data.h"

#include <array>
#include <tuple>
#include <utility>

namespace stagecoach {
namespace {

/// With no other prompt to fill a product, long pieces are the faster.
constexpr size_t kLonePromptPiece = 512;

/// A model that only has a template continues a lone prompt as text.
std::optional<ChatTemplate> template_to_converse(const ModelSource& source, const DataOptions& options) {
  const bool chats = options.reading.as_chat.value_or(source.framing.chat.value_or(false));
  return chats ? std::optional(ChatTemplate::load(source.folder, options.chat_template)) : std::nullopt;
}

ModelHosting lone_hosting(const Console& console, const InferenceSettings& settings) {
  const HostSurvey survey = share_hosts({RankEnvironment::here(settings.hosts)}, settings.hosts);
  if (survey.precision_warning) console.warn(*survey.precision_warning);
  if (survey.engines.integers && settings.model.base_bits > 0) {
    console.warn(
        "with --base-bits, int8 converts every weight again for each token. For one prompt at a time, --precision auto "
        "is faster.");
  }
  return {settings.hosts.threads.value_or(available_cores()), survey.engines, settings.model.base_bits};
}

}  // namespace

ModelSource find_to_converse(const Console& console, const InferenceSettings& settings) {
  require_system_text(settings.data.reading);
  ModelSource source = settings.model.find(console.notes());
  source.use_for(source.answering_use());
  console.warn_of(source.warnings);
  if (!source.weights) console.warn(source.name + " has no weights, so random ones write the text.");
  return source;
}

std::string classify_alone(const Console& console, const ModelSource& source, const InferenceSettings& settings,
                           const std::string& text) {
  if (source.framing.columns.contains("text_pair")) {
    throw InputError("{} was trained on pairs of texts. Give it a file of them, with --data.", source.name);
  }
  const DataOptions options = with_model(settings.data, source);
  const WholeText whole = whole_text_encoder(options).encode(options.reading.question_format().wrap(text));
  if (whole.cut) console.warn(cut_warning(1, whole.ids.size()));
  Classifier classifier(source, lone_hosting(console, settings), choose_labels(settings.labels, {}), whole.ids.size(),
                        0);
  return classifier.answer(std::array{Prompt{.tokens = whole.ids, .key = RandomKey()}}).front().text;
}

Conversation::Conversation(const Console& console, ModelSource source, const InferenceSettings& settings,
                           const GenerationSettings& generation)
    : source_(std::move(source)),
      options_(with_model(settings.data, source_)),
      template_(template_to_converse(source_, options_)),
      whole_(source_, lone_hosting(console, settings), generation.seed),
      answerer_(make_answerer(console, settings, generation)),
      key_(generation.key()) {
  if (const std::optional<std::string> system = options_.reading.system_turn()) chat_.add("system", *system);
  chat_.variables = source_.framing.template_arguments;
}

Answerer Conversation::make_answerer(const Console& console, const InferenceSettings& settings,
                                     GenerationSettings generation) {
  note_framing(console, options_);
  if (!generation.sampling_given && is_served_greedily(source_.folder, source_.framing)) {
    generation.sampling.temperature = 0;
  }
  AnswerForm form;
  if (template_) form = {template_->end_of_turn(), template_->reasoning_marks()};
  if (const std::vector<std::string> labels = choose_labels(settings.labels, source_.framing); !labels.empty()) {
    ExampleEncoder encoder(options_);
    if (template_) encoder.use_template(*template_);
    (template_ ? form.chat_labels : form.plain_labels) = LabelSet::encode(labels, encoder, template_.has_value());
  }
  return {whole_, generation, kLonePromptPiece, std::move(form)};
}

std::vector<Token> Conversation::encode_text(std::string_view prompt) const {
  std::vector<Token> tokens = whole_.tokenizer.encode_prompt(prompt);
  if (!tokens.empty()) return tokens;
  // With nothing to continue, start as after the end of a document.
  const std::optional<Token> end = whole_.tokenizer.end_of_text();
  return end ? std::vector{*end} : whole_.tokenizer.encode("\n");
}

FinishReason Conversation::answer(const std::string& prompt, Sink reasoning, Sink text) {
  const std::string question = options_.reading.question_format().wrap(prompt);
  chat_.add("user", question);
  const std::string written = template_ ? template_->prompt(chat_) : "";
  const std::vector<Token> tokens = template_ ? whole_.tokenizer.encode(written) : encode_text(question);
  if (const size_t positions = whole_.model.options().positions; tokens.size() > positions) {
    throw InputError("--prompt has {} tokens, but {} can take {}. Shorten it.", tokens.size(), source_.name, positions);
  }
  const bool open = template_ && template_->reasoning_marks().open_after(written);
  const PromptKind plain = source_.framing.answers_prompts() ? PromptKind::kExample : PromptKind::kText;
  const Prompt asked{tokens, !template_ ? plain : open ? PromptKind::kReasoning : PromptKind::kChat, key_, draws_};

  std::string so_far;
  std::array<size_t, 2> shown{};
  const auto show = [&](ReasoningMarks::Parts parts) {
    for (const auto& [part, sink, count] :
         {std::tuple(parts.reasoning, reasoning, &shown[0]), {parts.answer, text, &shown[1]}}) {
      if (part.size() > *count) sink(part.substr(std::exchange(*count, part.size())));
    }
  };
  const auto take = [&](size_t, std::string_view more) {
    so_far += more;
    show(template_ ? template_->reasoning_marks().split_so_far(so_far, open) : ReasoningMarks::Parts{"", so_far});
  };
  const Answer answer = answerer_.answer({&asked, 1}, take).front();
  show({answer.reasoning, answer.text});
  draws_ += answer.tokens;

  if (template_) chat_.add("assistant", answer.text);
  return answer.finish;
}

}  // namespace stagecoach
