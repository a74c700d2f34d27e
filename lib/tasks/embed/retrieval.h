#pragma once

#include <map>

#include "base/file.h"
#include "runtime/step_record.h"
#include "tasks/embed/objective.h"

namespace stagecoach {

/// Ranks each query's positive among all the distinct positives and negatives of a dataset, leaving out the query's
/// other positives and its own text. The vectors wait on disk.
class Retrieval {
 public:
  /// What it holds for each sequence.
  static constexpr size_t kBytesPerText = 128;

  /// After the objective's `survey`.
  void add(const ContrastiveObjective& batch);
  /// Recall at 1 and at 10, and the mean reciprocal rank.
  Metrics metrics(const Workspace& workspace) const;

 private:
  struct Query {
    std::uint64_t key;
    size_t positive;
  };

  Tensor rows_of(const File& vectors, Range rows) const;
  std::vector<size_t> ranks_of(const Workspace& workspace, Range some) const;

  size_t width_ = 0;
  File query_vectors_ = File::temporary();
  File document_vectors_ = File::temporary();
  std::vector<Query> queries_;
  /// By their keys.
  std::map<std::uint64_t, size_t> documents_;
  /// For each query's key: the documents that are no rivals of its positives.
  std::multimap<std::uint64_t, size_t> positives_;
};

}  // namespace stagecoach
