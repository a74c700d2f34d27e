#pragma once

#include <deque>

#include "runtime/hosted_model.h"

namespace stagecoach {

/// Runs whole texts through a model with a `SequenceHead`, packed without padding. A text's row depends on no other
/// text, and not on the threads.
class SequenceReader {
 public:
  struct Text {
    std::span<const Token> ids;
    /// As `WholeText::unpooled`.
    size_t unpooled = 0;
  };

  /// `loaded` must outlive it. Throws an `InputError` if a text of `longest` ids would not fit the budget beside
  /// `other_bytes`.
  SequenceReader(HostedModel& loaded, size_t longest, size_t other_bytes);

  /// A row for each.
  Tensor read(std::span<const Text> texts);

 private:
  void read_chunk(const Workspace& workspace, std::span<const Text> texts, Matrix rows) const;

  HostedModel& loaded_;
  /// One for each thread, if there is room for all to have a chunk of their own.
  std::deque<BufferPool> pools_;
};

}  // namespace stagecoach
