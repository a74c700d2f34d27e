#pragma once

#include <span>

#include "data/dataset.h"

namespace stagecoach {

/// The ids of all the files, in order, a piece at a time. Each example is one piece, never cut to `seq_len`.
void for_each_token(const DataOptions& options, const Threads& threads, FunctionRef<void(std::span<const Token>)> visit,
                    DataWarnings* warnings = nullptr);

/// Writes those ids to `out` in llm.c's format, all or nothing, and returns their count.
size_t write_token_file(const DataOptions& options, const Threads& threads, const fs::path& out,
                        DataWarnings* warnings = nullptr);

}  // namespace stagecoach
