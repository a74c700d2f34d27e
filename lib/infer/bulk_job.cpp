#include "infer/bulk_job.h"

#include <limits>
#include <set>

#include "base/error.h"
#include "base/machine.h"
#include "base/progress_bar.h"
#include "comm/collectives.h"
#include "infer/classifier.h"
#include "runtime/shared_data.h"
#include "runtime/shared_model.h"
#include "text/tokenizer_files.h"

namespace stagecoach {
namespace {

constexpr size_t kDefaultPromptsAtOnce = 64;
constexpr size_t kDefaultTextsAtOnce = 1024;
/// Short, so that the start that all prompts share is nearly all whole pieces.
constexpr size_t kPromptPiece = 16;

/// What crosses ranks beside a prompt's tokens, or an answer's text.
struct Heading {
  size_t length = 0;
  PromptKind kind = PromptKind::kExample;
  FinishReason finish = FinishReason::kStop;
  /// The reasoning follows the answer's text.
  size_t reasoning_length = 0;
  double confidence = 0;
};

constexpr Purpose kOutlinePurpose{"the outline of the data"};

void share_labels(World& world, LabelSet& set) {
  std::vector<LabelSet::Label> labels = set.labels();
  size_t count = labels.size();
  broadcast(world, count, kOutlinePurpose);
  labels.resize(count);
  for (LabelSet::Label& label : labels) {
    broadcast_list(world, label.ids, kOutlinePurpose);
    broadcast_list(world, label.text, kOutlinePurpose);
  }
  set = LabelSet(std::move(labels));
}

PromptKind prompt_kind(const Question& question) {
  return !question.chat ? PromptKind::kExample : question.opens_reasoning ? PromptKind::kReasoning : PromptKind::kChat;
}

}  // namespace

BulkJob::BulkJob(World& world, const Console& console, const InferenceSettings& settings, bool compared)
    : world_(world), settings_(settings) {
  survey_ = survey_hosts(world, settings.hosts);
  source_ = find_model(world, console, settings.model);
  source_.use_for(source_.answering_use());
  require_same_model(world, source_);
  if (!source_.weights) console.warn(source_.name + " has no weights, so random ones write the text.");
  if (survey_.precision_warning) console.warn(*survey_.precision_warning);
  console.warn_of(survey_.warnings);
  // A classifier's ranks each need its labels. Those of a decoder get their tokens from rank 0.
  if (source_.spec.classifies() || world.is_root()) {
    labels_ = choose_labels(settings.labels, source_.spec.classifies() ? Framing() : source_.framing);
  }
  if (world.is_root()) {
    DataOptions options = with_model(settings.data, source_);
    options.find_files(WantedSplit::kTest);
    limit_records(options.reading, survey_.ranks.front().budget_bytes);
    read_through(console, options, compared);
    trim_heap();
    reader_ = std::make_unique<QuestionReader>(options);
    next_ = reader_->read();
  }
  broadcast(world, outline_, kOutlinePurpose);
  broadcast_list(world, shared_start_, kOutlinePurpose);
  for (std::string* mark :
       {&form_.end_of_turn, &form_.reasoning.opening, &form_.reasoning.closing, &form_.reasoning.plain_start}) {
    broadcast_list(world, *mark, kOutlinePurpose);
  }
  for (LabelSet* labels : {&form_.plain_labels, &form_.chat_labels}) share_labels(world, *labels);
}

void BulkJob::read_through(const Console& console, const DataOptions& options, bool compared) {
  size_t cut = 0;
  QuestionReader reader(options);
  std::set<std::string> known_fields;
  const size_t positions = generation_positions(source_);
  bool plain = false;
  while (const std::optional<Question> question = reader.read()) {
    const std::vector<Token>& prompt = question->prompt;
    if (prompt.size() > positions) {
      throw InputError("{}: the prompt has {} tokens, but {} can take {}. Shorten it.", question->place, prompt.size(),
                       source_.name, positions);
    }
    if (compared && !question->expected) {
      throw InputError("{} has no expected answer: a completion, or a last turn with the assistant's text.",
                       question->place);
    }
    if (const std::optional<std::string>& expected = question->expected; compared && expected) {
      outline_.longest_expected =
          std::max(outline_.longest_expected, reader.encoder().tokenizer().encode_continuation(*expected).size());
    }
    outline_.longest_prompt = std::max(outline_.longest_prompt, prompt.size());
    outline_.largest_bytes = std::max(outline_.largest_bytes, question->memory_bytes());
    if (outline_.records++ == 0) shared_start_ = prompt;
    shared_start_.erase(
        std::mismatch(shared_start_.begin(), shared_start_.end(), prompt.begin(), prompt.end() - 1).first,
        shared_start_.end());
    plain = plain || !question->chat;
    cut += question->cut ? 1 : 0;
    outline_.has_chats = outline_.has_chats || question->chat;
    outline_.may_reason = outline_.may_reason || question->may_reason;
    for (const auto& [name, value] : question->fields.dict()) {
      if (known_fields.size() <= kMostDictKeys && known_fields.insert(name.string()).second) {
        field_names_.push_back(name.string());
      }
    }
  }
  if (outline_.records == 0) throw InputError("--data {} has no records.", settings_.data.files.front().string());
  if (cut > 0) console.warn(cut_warning(cut, source_.text_rules.longest));
  console.warn_of(reader.warnings());
  if (source_.spec.classifies()) return;
  if (const std::optional<ChatTemplate>& chats = reader.encoder().chat_template()) {
    form_ = {chats->end_of_turn(), chats->reasoning_marks(), {}, LabelSet::encode(labels_, reader.encoder(), true)};
  }
  if (plain) form_.plain_labels = LabelSet::encode(labels_, reader.encoder(), false);
  note_framing(console, options);
  if (!labels_.empty()) {
    console.note(fmt::format("Each answer is one of {}. --labels none lifts that.", plural(labels_.size(), "label")));
  }
  if (plain && !options.reading.as_chat && !source_.framing.answers_prompts() && read_chat_template(source_.folder)) {
    console.note("The prompts are given as plain text. If the model was tuned on chats, add --as-chat.");
  }
}

std::optional<Question> BulkJob::skip() {
  ++done_;
  return std::exchange(next_, reader_->read());
}

void BulkJob::run(const Console& console, const GenerationSettings& generation,
                  FunctionRef<void(Questions, std::span<const Answer>)> finished) {
  broadcast(world_, done_, {"the records that are done"});
  if (done_ == outline_.records) return;
  const RankResources& mine = survey_.ranks[world_.rank()];
  const size_t round = settings_.batch_size.value_or(
      (source_.spec.classifies() ? kDefaultTextsAtOnce : kDefaultPromptsAtOnce) * world_.size());
  const size_t least_budget = std::ranges::min(survey_.ranks, {}, &RankResources::budget_bytes).budget_bytes;
  const size_t round_bytes = std::min(round * outline_.largest_bytes, least_budget / 32);
  // Reading a record, and writing its line, each hold a few copies of it.
  const size_t record_bytes = 2 * round_bytes + (world_.is_root() ? 8 * outline_.largest_bytes : 0);
  const ModelHosting hosting{mine.threads, survey_.engines, settings_.model.base_bits, mine.budget_bytes};
  const auto answer_all = [&](Answering answering) {
    ProgressBar progress(console, "answers", done_, outline_.records);
    while (done_ < outline_.records) {
      const std::vector<Question> questions = world_.is_root()
                                                  ? read_round(std::min(round, outline_.records - done_), round_bytes)
                                                  : std::vector<Question>();
      const std::vector<Answer> answers = answer_round(answering, generation.key(), questions);
      if (world_.is_root()) finished(questions, answers);
      progress.reach(done_);
    }
  };
  if (source_.spec.classifies()) {
    Classifier classifier(source_, hosting, labels_, outline_.longest_prompt,
                          record_bytes + float_bytes(round, source_.labels.names.size()));
    return answer_all([&](std::span<const Prompt> prompts) { return classifier.answer(prompts); });
  }
  WholeModel whole(source_, hosting, generation.seed);
  Answerer answerer(whole, generation, kPromptPiece, form_);
  answerer.expect({shared_start_, outline_.longest_prompt, record_bytes});
  answer_all(
      [&](std::span<const Prompt> prompts) { return answerer.answer(prompts, [](size_t, std::string_view) {}); });
}

std::vector<Question> BulkJob::read_round(size_t most, size_t most_bytes) {
  std::vector<Question> questions;
  for (size_t bytes = 0; questions.size() < most && (questions.empty() || bytes < most_bytes);
       bytes += questions.back().memory_bytes()) {
    std::optional<Question> question = std::exchange(next_, reader_->read());
    if (!question || question->prompt.size() <= shared_start_.size() ||
        !std::equal(shared_start_.begin(), shared_start_.end(), question->prompt.begin())) {
      throw InputError("--data has changed since the command began. Run it again.");
    }
    questions.push_back(std::move(*question));
  }
  return questions;
}

std::vector<Answer> BulkJob::answer_round(Answering answering, RandomKey key, Questions questions) {
  std::vector<Heading> headings;
  std::vector<Token> tokens;
  for (const Question& question : questions) {
    headings.push_back({question.prompt.size(), prompt_kind(question)});
    tokens.insert(tokens.end(), question.prompt.begin(), question.prompt.end());
  }
  broadcast_list(world_, headings, {"the next prompts"});
  broadcast_list(world_, tokens, {"the next prompts"});
  std::vector<Prompt> prompts;
  for (size_t index = 0, start = 0; index < headings.size(); start += headings[index++].length) {
    if (index % world_.size() != world_.rank()) continue;
    prompts.push_back(
        {std::span(tokens).subspan(start, headings[index].length), headings[index].kind, key.with(done_ + index)});
  }

  done_ += headings.size();
  headings.clear();
  std::string text;
  for (const Answer& answer : answering(prompts)) {
    headings.push_back({.length = answer.text.size(),
                        .finish = answer.finish,
                        .reasoning_length = answer.reasoning.size(),
                        .confidence = answer.confidence});
    text.append(answer.text).append(answer.reasoning);
  }
  const auto all_headings = gather_lists(world_, headings, {"the answers"});
  const auto all_text = gather_lists(world_, text, {"the answers"});
  std::vector<Answer> answers;
  std::vector<size_t> starts(world_.size());
  for (size_t index = 0; index < questions.size(); ++index) {
    const size_t rank = index % world_.size();
    const Heading& heading = all_headings[rank][index / world_.size()];
    answers.push_back({all_text[rank].substr(starts[rank], heading.length), heading.finish, 0,
                       all_text[rank].substr(starts[rank] + heading.length, heading.reasoning_length),
                       heading.confidence});
    if (questions[index].blank) answers.back() = {.text = "", .confidence = std::numeric_limits<double>::quiet_NaN()};
    starts[rank] += heading.length + heading.reasoning_length;
  }
  return answers;
}

void limit_records(Reading& reading, size_t budget_bytes) {
  const size_t most = (budget_bytes - std::min(budget_bytes, resident_bytes())) / 16;
  if (most >= reading.most_record_bytes) return;
  reading.most_record_bytes = std::max(most, 64 * kKiB);
  reading.too_large_remedy = "Raise --memory-budget, or shorten it";
}

}  // namespace stagecoach
