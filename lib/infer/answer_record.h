#pragma once

#include "base/hash.h"
#include "infer/bulk_job.h"
#include "infer/inference_settings.h"

namespace stagecoach {

/// What the answers in a file depend on, by the option that sets it. It is kept in a hidden file beside them, so that
/// `--resume` adds only answers of the same kind. It holds no path and none of the user's text.
class AnswerRecord {
 public:
  /// Of the answers that `job` will give. It reads all of the model's files.
  AnswerRecord(const BulkJob& job, const InferenceSettings& settings, const GenerationSettings& generation,
               const fs::path& answers);

  /// False if `--out` has no record, or no longer starts with the bytes that that describes. Throws an `InputError`
  /// that names each difference if it has another.
  bool matches_saved() const;
  /// For all that `answers` now holds.
  void save(const File& answers);

 private:
  fs::path answers_;
  fs::path path_;
  std::map<std::string, std::string> values_;
  Hasher hasher_;
  size_t hashed_bytes_ = 0;
};

}  // namespace stagecoach
