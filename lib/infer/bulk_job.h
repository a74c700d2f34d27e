#pragma once

#include "base/console.h"
#include "cluster/hosts.h"
#include "data/questions.h"
#include "infer/inference_settings.h"
#include "runtime/decoding/answerer.h"

namespace stagecoach {

/// Answers every record of `--data`. Each rank holds the whole model and takes a share of each round of records, which
/// only rank 0 reads.
class BulkJob {
 public:
  /// What a first pass found in the data.
  struct Outline {
    size_t records = 0;
    /// In tokens.
    size_t longest_expected = 0;
    size_t longest_prompt = 0;
    /// As `Question::memory_bytes`.
    size_t largest_bytes = 0;
    bool has_chats = false;
    /// Whether the chat template writes reasoning, or some expected answer has it.
    bool may_reason = false;
  };
  using Questions = std::span<const Question>;

  /// Finds the model, and checks every record. With `compared`, each needs an expected answer.
  BulkJob(World& world, const Console& console, const InferenceSettings& settings, bool compared);

  const Outline& outline() const { return outline_; }
  const ModelSource& source() const { return source_; }
  // On rank 0.
  /// The labels that the answers are held to, if any.
  const std::vector<std::string>& labels() const { return labels_; }
  /// The records' fields, in the order in which they first occur. Of very many, only some more than `kMostDictKeys`.
  const std::vector<std::string>& field_names() const { return field_names_; }

  Precision precision() const { return survey_.engines.precision(); }
  /// On rank 0: the next record. `skip` takes it, so that `run` leaves it out.
  const std::optional<Question>& next() const { return next_; }
  std::optional<Question> skip();
  /// Calls `finished` on rank 0 with each round.
  void run(const Console& console, const GenerationSettings& generation,
           FunctionRef<void(Questions, std::span<const Answer>)> finished);

 private:
  void read_through(const Console& console, const DataOptions& options, bool compared);
  /// On rank 0: the next records, up to both limits, and at least one.
  std::vector<Question> read_round(size_t most, size_t most_bytes);
  using Answering = FunctionRef<std::vector<Answer>(std::span<const Prompt>)>;
  std::vector<Answer> answer_round(Answering answering, RandomKey key, Questions questions);

  World& world_;
  InferenceSettings settings_;
  HostSurvey survey_;
  ModelSource source_;
  Outline outline_;
  std::vector<Token> shared_start_;
  AnswerForm form_;
  std::vector<std::string> labels_;
  std::vector<std::string> field_names_;
  std::unique_ptr<QuestionReader> reader_;
  std::optional<Question> next_;
  size_t done_ = 0;
};

/// Refuses, as it is read, a record that answering could not hold in `budget_bytes`.
void limit_records(Reading& reading, size_t budget_bytes);

}  // namespace stagecoach
