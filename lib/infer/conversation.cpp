#include "infer/conversation.h"
#include "base/error.h"
#include "base/machine.h"
#include "comm/collectives.h"
#include "data/whole/whole_dataset.h"
#include "formats/model_description.h"
#include "infer/classifier.h"
#include "runtime/shared_data.h"
#include "runtime/shared_model.h"

#include <array>
#include <tuple>
#include <utility>

namespace stagecoach {
namespace {

/// With no other prompt to fill a product, long pieces are the faster.
constexpr size_t kLonePromptPiece = 512;

constexpr Purpose kTurnPurpose{"the next prompt"};

/// A model that only has a template continues a lone prompt as text.
std::optional<ChatTemplate> template_to_converse(const ModelSource& source, const DataOptions& options) {
  const bool chats = options.reading.as_chat.value_or(source.framing.chat.value_or(false));
  return chats ? std::optional(ChatTemplate::load(source.folder, options.chat_template)) : std::nullopt;
}

HostSurvey survey_to_converse(World* world, const Console& console, const InferenceSettings& settings) {
  const HostSettings& hosts = settings.hosts;
  const bool alone = !world || world->size() == 1;
  HostSurvey survey = alone ? share_hosts({RankEnvironment::here(hosts)}, hosts) : survey_hosts(*world, hosts);
  if (alone) {
    survey.ranks = {{"", hosts.threads.value_or(available_cores()), hosts.memory_budget.value_or(host_memory_bytes())}};
  }
  if (survey.precision_warning) console.warn(*survey.precision_warning);
  if (survey.engines.integers && settings.model.base_bits > 0) {
    console.warn(
        "with --base-bits, int8 converts every weight again for each token. For one prompt at a time, --precision auto "
        "is faster.");
  }
  return survey;
}

}  // namespace

ModelSource find_to_converse(World& world, const Console& console, const InferenceSettings& settings) {
  require_system_text(settings.data.reading);
  ModelSource source = find_model(world, console, settings.model);
  source.use_for(source.answering_use());
  require_same_model(world, source);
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
  const HostSurvey survey = survey_to_converse(nullptr, console, settings);
  const RankResources& mine = survey.ranks.front();
  Classifier classifier(source, {mine.threads, survey.engines, settings.model.base_bits, mine.budget_bytes},
                        choose_labels(settings.labels, {}), whole.ids.size(), 0);
  return classifier.answer(std::array{Prompt{.tokens = whole.ids}}).front().text;
}

Conversation::Conversation(World& world, const Console& console, ModelSource source, const InferenceSettings& settings,
                           const GenerationSettings& generation, std::string_view first_prompt)
    : world_(world),
      source_(std::move(source)),
      options_(with_model(settings.data, source_)),
      template_(template_to_converse(source_, options_)),
      writer_(make_writer(console, settings, generation)),
      model_(world, survey_to_converse(&world, console, settings), source_,
             {settings.model.base_bits, generation.seed, settings.replicas,
              writer_.longest_for(writer_.tokenizer().encode(first_prompt).size()), 0, true}),
      answerer_(model_.stages(), writer_, kLonePromptPiece),
      generation_(generation) {
  if (const std::string spread = model_.describe(); !spread.empty()) console.note(spread);
  answerer_.expect(world, {.together = generation.samples}, model_.free_bytes());
  if (const std::optional<std::string> system = options_.reading.system_turn()) chat_.add("system", *system);
  chat_.variables = source_.framing.template_arguments;
}

AnswerWriter Conversation::make_writer(const Console& console, const InferenceSettings& settings,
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
  AnswerWriter writer(source_, generation, generation_positions(source_));
  writer.set_form(std::move(form));
  return writer;
}

std::vector<Token> Conversation::encode_text(std::string_view prompt) const {
  std::vector<Token> tokens = writer_.tokenizer().encode_prompt(prompt);
  if (!tokens.empty()) return tokens;
  // With nothing to continue, start as after the end of a document.
  const std::optional<Token> end = writer_.tokenizer().end_of_text();
  return end ? std::vector{*end} : writer_.tokenizer().encode("\n");
}

Prompt Conversation::pose(const std::string& prompt) {
  const std::string question = options_.reading.question_format().wrap(prompt);
  chat_.add("user", question);
  const std::string written = template_ ? template_->prompt(chat_) : "";
  const std::vector<Token> tokens = template_ ? writer_.tokenizer().encode(written) : encode_text(question);
  if (const size_t positions = generation_positions(source_); tokens.size() > positions) {
    throw InputError("--prompt has {} tokens, but {} can take {}. Shorten it.", tokens.size(), source_.name, positions);
  }
  answerer_.require_room(tokens.size());
  const bool open = template_ && template_->reasoning_marks().open_after(written);
  const PromptKind plain = source_.framing.answers_prompts() ? PromptKind::kExample : PromptKind::kText;
  return {tokens,
          !template_ ? plain
          : open     ? PromptKind::kReasoning
                     : PromptKind::kChat,
          generation_.key(), draws_, generation_.samples};
}

std::vector<Answer> Conversation::ask(Prompt prompt, Sink sink) {
  bool more = true;
  broadcast(world_, more, kTurnPurpose);
  answerer_.submit({std::move(prompt)});
  std::vector<Answer> answers = answerer_.collect(sink);
  draws_ += answers.front().tokens.size();
  if (template_) chat_.add("assistant", answers.front().text);
  return answers;
}

void Conversation::end() {
  bool more = false;
  broadcast(world_, more, kTurnPurpose);
}

void Conversation::serve() {
  for (bool more = true; more;) {
    broadcast(world_, more, kTurnPurpose);
    if (more && model_.mesh().replica_of(world_.rank()) == 0) answerer_.collect();
  }
}

std::vector<Answer> Conversation::answer(const std::string& prompt) {
  return ask(pose(prompt), [](std::string_view) {});
}

FinishReason Conversation::answer(const std::string& prompt, Sink reasoning, Sink text) {
  const Prompt asked = pose(prompt);
  const bool open = asked.kind == PromptKind::kReasoning;
  std::string so_far;
  std::array<size_t, 2> shown{};
  const auto show = [&](ReasoningMarks::Parts parts) {
    for (const auto& [part, sink, count] :
         {std::tuple(parts.reasoning, reasoning, &shown[0]), {parts.answer, text, &shown[1]}}) {
      if (part.size() > *count) sink(part.substr(std::exchange(*count, part.size())));
    }
  };
  const auto take = [&](std::string_view more) {
    so_far += more;
    show(template_ ? template_->reasoning_marks().split_so_far(so_far, open) : ReasoningMarks::Parts{"", so_far});
  };
  const Answer answer = ask(asked, take).front();
  show({answer.reasoning, answer.text});
  return answer.finish;
}

}  // namespace stagecoach
