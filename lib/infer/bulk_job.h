#pragma once

#include "base/console.h"
#include "base/function_ref.h"
#include "cluster/hosts.h"
#include "cluster/mesh.h"
#include "data/questions.h"
#include "infer/inference_settings.h"
#include "runtime/decoding/answer.h"

namespace stagecoach {

/// Answers every record of `--data`. Each copy of the model takes a share of each round of records, which only rank 0
/// reads.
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
  /// Is called on rank 0 with each round. A record's answers are side by side.
  using Finished = FunctionRef<void(Questions, std::span<const Answer>)>;
  void run(const Console& console, const GenerationSettings& generation, Finished finished);

 private:
  void read_through(const Console& console, const DataOptions& options, bool compared);
  /// The next records, up to `most` and `round_bytes_`, though the first may be larger.
  std::vector<Question> read_round(size_t most);
  /// `submit` and `collect` are as an `Answerer`'s.
  void run_rounds(const Console& console, const GenerationSettings& generation, const Mesh& mesh,
                  FunctionRef<void(std::vector<Prompt>)> submit, FunctionRef<std::vector<Answer>()> collect,
                  Finished finished);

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
  size_t round_records_ = 0;
  size_t round_bytes_ = 0;
};

/// Refuses, as it is read, a record that answering could not hold in `budget_bytes`.
void limit_records(Reading& reading, size_t budget_bytes);

}  // namespace stagecoach
