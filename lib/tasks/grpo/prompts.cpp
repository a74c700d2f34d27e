#include "tasks/grpo/prompts.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/units.h"
#include "data/questions.h"
#include "runtime/decoding/answer_line.h"
#include "runtime/decoding/dealing.h"
#include "text/value_json.h"

namespace stagecoach {

class PromptStore::Samples final : public Dataset {
 public:
  explicit Samples(const PromptStore& store) : store_(store) {}

  const DataSummary& summary() const override { return store_.summary_; }
  std::uint64_t fingerprint() const override { return store_.fingerprint_; }

  void read(size_t index, Sample& sample) const override {
    sample.clear();
    store_.read_tokens(index, sample.tokens);
    sample.labels.assign(sample.tokens.size(), kNoTarget);
    sample.labels.back() = 0;
    sample.origin = {store_.number_, index};
  }

  PromptKey prompt_key(size_t index) const override {
    std::vector<Token> tokens;
    store_.read_tokens(index, tokens);
    return {hash_bytes(std::as_bytes(std::span(tokens))), 0};
  }

 private:
  const PromptStore& store_;
};

PromptStore::PromptStore(const DataOptions& options, DrawnAnswers drawn, size_t number,
                         FunctionRef<void(const PromptRecord&)> check)
    : number_(number) {
  const auto mark = [&] { starts_.append(std::as_bytes(std::span<const size_t, 1>(std::array{records_.size()}))); };
  const std::vector<DataSource> sources = options.all_sources();
  QuestionReader reader(options);
  const auto end_sources = [&](size_t files) {
    while (summary_.sources.size() < sources.size() && sources[summary_.sources.size()].files.end <= files) {
      summary_.add_source(sources[summary_.sources.size()].name, summary_.samples);
    }
  };

  Hasher hasher;
  std::vector<Token> common;
  mark();
  while (const std::optional<Question> question = reader.read()) {
    end_sources(reader.files_finished());
    const std::vector<Token>& prompt = question->prompt;
    const PromptRecord record{question->place, json_line_start(question->fields), question->expected,
                              prompt_kind(*question)};
    at_place(record.place, [&] { check(record); });
    // The last token that is drawn is never read.
    if (prompt.size() + drawn.most_tokens - 1 > options.seq_len) {
      ++summary_.long_examples;
      continue;
    }

    const List rest{record.line_start, record.expected ? Value(*record.expected) : Value(nullptr),
                    std::to_string(static_cast<int>(record.kind))};
    const std::string text = to_json(Value(rest));
    records_.append(std::as_bytes(std::span(prompt)));
    mark();
    records_.append(text + "\n" + record.place);
    mark();
    hasher.add(std::as_bytes(std::span(prompt)));
    hasher.add(std::as_bytes(std::span(text)));

    if (summary_.samples++ == 0) common = prompt;
    common.erase(std::mismatch(common.begin(), common.end(), prompt.begin(), prompt.end() - 1).first, common.end());
    summary_.tokens += prompt.size();
    summary_.longest_sample = std::max(summary_.longest_sample, prompt.size());
  }
  end_sources(options.files.size());
  if (summary_.samples + summary_.long_examples == 0) throw InputError("{} has no records.", options.flag);
  if (summary_.samples == 0) {
    throw InputError("{} has no prompt that leaves room for --max-tokens {} in {} positions.", options.flag,
                     drawn.most_tokens, options.seq_len);
  }

  fingerprint_ = hasher.value();
  summary_.examples = true;
  summary_.targets = summary_.samples;
  summary_.drawn = drawn;
  summary_.common_tokens = common.size();
  summary_.warnings = reader.warnings();

  const Reading reading = options.reading.of(options.files.front());
  summary_.framing = reader.survey().framing(reading);
  summary_.framing.columns = reading.columns;
  summary_.framing.prompt_format =
      reading.question_format().wraps() ? reading.remembered.prompt_format : reading.prompt_format;
  summary_.framing.answer_tokens = reading.remembered.answer_tokens;
  summary_.stop_token = reader.encoder().tokenizer().end_of_text();
  if (const std::optional<ChatTemplate>& chats = reader.encoder().chat_template()) {
    form_ = {chats->end_of_turn(), chats->reasoning_marks()};
    summary_.stop_token = reader.encoder().tokenizer().find(chats->end_of_turn());
    summary_.chat_template = chats->name();
    if (!options.chat_template.empty()) summary_.replacing_template = chats->jinja();
  }
}

std::unique_ptr<Dataset> PromptStore::dataset() const { return std::make_unique<Samples>(*this); }

Range PromptStore::read_tokens(size_t index, std::vector<Token>& tokens) const {
  std::array<size_t, 3> starts{};
  starts_.read(2 * index * sizeof(size_t), std::as_writable_bytes(std::span(starts)));
  tokens.resize((starts[1] - starts[0]) / sizeof(Token));
  records_.read(starts[0], std::as_writable_bytes(std::span(tokens)));
  return {starts[1], starts[2]};
}

PromptRecord PromptStore::record(size_t index) const {
  std::vector<Token> tokens;
  const Range bytes = read_tokens(index, tokens);
  std::string text(bytes.size(), '\0');
  records_.read(bytes.begin, std::as_writable_bytes(std::span(text)));
  const size_t end = text.find('\n');
  const List rest = parse_value(text.substr(0, end), "a stored prompt").list();
  return {text.substr(end + 1), rest[0].string(), rest[1].is_string() ? std::optional(rest[1].string()) : std::nullopt,
          static_cast<PromptKind>(std::stoi(rest[2].string()))};
}

}  // namespace stagecoach
