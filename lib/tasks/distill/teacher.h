#pragma once

#include <memory>

#include "tasks/task.h"

namespace stagecoach {

/// A teacher that is loaded on all ranks. Its numbers for a sample depend on no other sample, and not on the ranks.
class LoadedTeacher {
 public:
  virtual ~LoadedTeacher() = default;

  /// Each takes a share of the samples: sample n goes to replica n modulo their count.
  virtual Mesh mesh() const = 0;
  /// Every rank of a replica calls it with that replica's samples. One of them gets the numbers of each.
  virtual std::vector<std::vector<float>> judge(std::span<const Sample> samples) = 0;
};

/// How a student learns from one kind of teacher.
class Teaching {
 public:
  virtual ~Teaching() = default;

  /// As a `Task`'s.
  virtual std::unique_ptr<Dataset> open(const DataOptions& options, const Threads& threads) = 0;
  virtual size_t bytes_per_token() const { return 0; }
  virtual std::string describe_loss() const = 0;

  /// On rank 0: the student's sample, as the teacher reads it.
  virtual Sample for_teacher(Sample sample) const { return sample; }
  /// How many numbers the teacher gives for such a sample.
  virtual size_t words_for(const Sample& sample) const = 0;
  /// On every rank. The teacher's samples have up to `longest` tokens, and the caller holds `held_bytes` of them.
  virtual std::unique_ptr<LoadedTeacher> load(const Prelude& run, size_t longest, size_t held_bytes) const = 0;

  /// On every rank, with the teacher's numbers for all the batch's samples.
  virtual const Objective& objective(World& world, const Batch& batch,
                                     FunctionRef<std::vector<float>()> read_words) = 0;
  /// Of a batch that has been evaluated with that.
  virtual Metrics metrics() const { return {}; }
  /// For a new head. `words_of` gives the teacher's numbers for a batch.
  virtual void start_head(const Preparation& /*run*/,
                          FunctionRef<std::vector<float>(const Batch&)> /*words_of*/) const {}
};

/// `teacher` must outlive the result.
std::unique_ptr<Teaching> teach_tokens(const ModelSource& teacher, size_t top_k, const TaskSetup& setup);
std::unique_ptr<Teaching> teach_labels(const ModelSource& teacher, const TaskSetup& setup);

}  // namespace stagecoach
