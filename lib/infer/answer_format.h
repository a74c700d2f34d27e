#pragma once

#include <memory>
#include <string>

#include "infer/bulk_job.h"

namespace stagecoach {

/// How a record and its answer are written. Each ends with a line break.
class AnswerFormat {
 public:
  virtual ~AnswerFormat() = default;

  /// CSV for a name that ends in .csv, and otherwise JSON Lines.
  static std::unique_ptr<AnswerFormat> for_file(const fs::path& out, const BulkJob& job);

  /// What comes before the first record.
  virtual std::string header() const { return ""; }
  /// A record's own fields, and the rest.
  virtual std::string start(const Question& question) const = 0;
  virtual std::string rest(const Answer& answer) const = 0;
  /// Whether a line break ends the record, after so many quotes in it.
  virtual bool breaks_after(size_t /*quotes*/) const { return true; }
};

}  // namespace stagecoach
