#pragma once

#include "runtime/step_record.h"

namespace stagecoach {

/// A file of events, as TensorBoard reads it.
class TensorBoardLog {
 public:
  /// Replaces the file that has this `run_name` with one that holds exactly the steps so far.
  TensorBoardLog(const fs::path& folder, std::string_view run_name, std::optional<double> initial_validation_loss,
                 const History& history);

  void add(const StepRecord& record);

 private:
  File file_;
};

}  // namespace stagecoach
