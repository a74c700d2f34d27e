#pragma once

#include "base/file.h"

namespace stagecoach {

/// A hidden name of its own for a file or folder that is being written. Whatever still has that name is removed with
/// this object, or before a signal ends the process. After a SIGKILL, the next draft in that folder removes it.
class Draft {
 public:
  /// Chooses a name in `folder`, for what will become `target`. It creates nothing.
  Draft(const fs::path& folder, const fs::path& target);
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  const fs::path& path() const { return path_; }

  /// Runs the renames that give the draft its place. A signal that would end the process waits for them.
  void place(FunctionRef<void()> rename) const;

 private:
  fs::path path_;
};

bool is_draft(const fs::path& path);

/// Removes the drafts of `target` that any process on any host left in `folder`. The caller must hold a lock that keeps
/// other writers of `target` out.
void remove_drafts(const fs::path& folder, const fs::path& target);

/// For a process that is about to end without unwinding. Any thread that then touches a draft waits for ever.
void abandon_drafts();

}  // namespace stagecoach
