#pragma once

#include "tasks/distill/notes.h"
#include "tasks/distill/teacher.h"

namespace stagecoach {

/// The first `count` samples of some data, in that order, and on rank 0 the notes that are to have them.
struct Homework {
  const SharedData& data;
  SampleOrder order;
  size_t count;
  TeacherNotes* notes;
};

/// Adds what the notes lack, unless the launch stops first. The teacher is loaded only if they lack something. Every
/// rank calls it. Returns whether the notes are complete.
bool run_teacher(const Prelude& run, const Teaching& teaching, std::span<const Homework> all);

}  // namespace stagecoach
