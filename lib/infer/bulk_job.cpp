#include "infer/bulk_job.h"

#include <deque>
#include <limits>
#include <set>

#include "base/error.h"
#include "base/machine.h"
#include "base/progress_bar.h"
#include "comm/collectives.h"
#include "infer/classifier.h"
#include "runtime/decoding/answerer.h"
#include "runtime/decoding/dealing.h"
#include "runtime/decoding/decoding_model.h"
#include "runtime/shared_data.h"
#include "runtime/shared_model.h"
#include "text/tokenizer_files.h"

namespace stagecoach {
namespace {

constexpr size_t kDefaultPromptsAtOnce = 64;
constexpr size_t kDefaultTextsAtOnce = 1024;
constexpr Purpose kOutlinePurpose{"the outline of the data"};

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
  share_form(world, form_);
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

void BulkJob::run(const Console& console, const GenerationSettings& generation, Finished finished) {
  broadcast(world_, done_, {"the records that are done"});
  if (done_ == outline_.records) return;

  const size_t usual = source_.spec.classifies() ? kDefaultTextsAtOnce : kDefaultPromptsAtOnce;
  round_records_ = settings_.batch_size.value_or(ceil_div(usual * world_.size(), generation.samples));
  const size_t least_budget = std::ranges::min(survey_.ranks, {}, &RankResources::budget_bytes).budget_bytes;
  round_bytes_ = std::min(round_records_ * outline_.largest_bytes, least_budget / 32);
  // Two rounds are under way. Reading a record, and writing its line, each hold a few copies of it.
  const size_t record_bytes = 4 * round_bytes_ + (world_.is_root() ? 8 * outline_.largest_bytes : 0);

  if (source_.spec.classifies()) {
    const RankResources& mine = survey_.ranks[world_.rank()];
    Classifier classifier(source_, {mine.threads, survey_.engines, settings_.model.base_bits, mine.budget_bytes},
                          labels_, outline_.longest_prompt,
                          record_bytes + float_bytes(round_records_, source_.labels.names.size()));
    std::deque<std::vector<Prompt>> queued;
    const auto collect = [&] {
      std::vector<Answer> answers = classifier.answer(queued.front());
      queued.pop_front();
      return answers;
    };
    return run_rounds(
        console, generation, Mesh(world_.size(), world_.size()),
        [&](std::vector<Prompt> prompts) { queued.push_back(std::move(prompts)); }, collect, finished);
  }

  AnswerWriter writer(source_, generation, generation_positions(source_));
  writer.set_form(form_);
  DecodingModel model(world_, survey_, source_,
                      {settings_.model.base_bits, generation.seed, settings_.replicas,
                       writer.longest_for(outline_.longest_prompt), record_bytes});
  if (const std::string spread = model.describe(); !spread.empty()) console.note(spread);
  Answerer answerer(model.stages(), writer, kPromptPiece);
  const size_t together = ceil_div(round_records_, model.mesh().replicas()) * generation.samples;
  answerer.expect(world_, {shared_start_, outline_.longest_prompt, together}, model.free_bytes());
  run_rounds(
      console, generation, model.mesh(), [&](std::vector<Prompt> prompts) { answerer.submit(std::move(prompts)); },
      [&] { return answerer.collect(); }, finished);
}

void BulkJob::run_rounds(const Console& console, const GenerationSettings& generation, const Mesh& mesh,
                         FunctionRef<void(std::vector<Prompt>)> submit, FunctionRef<std::vector<Answer>()> collect,
                         Finished finished) {
  const size_t samples = generation.samples;
  ProgressBar progress(console, "answers", done_ * samples, outline_.records * samples);
  std::deque<std::vector<Question>> rounds;
  for (size_t asked = done_; asked < outline_.records || !rounds.empty(); rounds.pop_front()) {
    // The next round's prompts take the places of this one's finished answers.
    while (rounds.size() < 2 && asked < outline_.records) {
      std::vector<Prompt> prompts;
      const size_t most = std::min(round_records_, outline_.records - asked);
      for (const Question& question : rounds.emplace_back(read_round(world_.is_root() ? most : 0))) {
        prompts.push_back({question.prompt, prompt_kind(question), generation.key().with(asked++), 0, samples});
      }
      broadcast(world_, asked, {"the next prompts"});
      submit(deal_prompts(world_, mesh, prompts));
    }

    std::vector<Answer> answers = gather_answers(world_, mesh, collect(), samples);
    if (!world_.is_root()) continue;
    for (size_t index = 0; index < answers.size(); ++index) {
      if (!rounds.front()[index / samples].blank) continue;
      answers[index] = {.text = "", .confidence = std::numeric_limits<double>::quiet_NaN()};
    }
    finished(rounds.front(), answers);
    done_ += rounds.front().size();
    progress.reach(done_ * samples);
  }
}

std::vector<Question> BulkJob::read_round(size_t most) {
  std::vector<Question> questions;
  for (size_t bytes = 0; questions.size() < most && (questions.empty() || bytes < round_bytes_);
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

void limit_records(Reading& reading, size_t budget_bytes) {
  const size_t most = (budget_bytes - std::min(budget_bytes, resident_bytes())) / 16;
  if (most >= reading.most_record_bytes) return;
  reading.most_record_bytes = std::max(most, 64 * kKiB);
  reading.too_large_remedy = "Raise --memory-budget, or shorten it";
}

}  // namespace stagecoach
