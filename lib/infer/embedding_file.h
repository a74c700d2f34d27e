#pragma once

#include "comm/world.h"
#include "infer/inference_settings.h"

namespace stagecoach {

/// Writes the embedding of each record of `--data` to a new .npy file, as float32 rows in the records' order. Each
/// rank holds the whole model and takes a share of the records, which only rank 0 reads. `prompt_name` chooses among
/// the model's prompts; without it, the text's role does.
void write_embeddings(World& world, const InferenceSettings& settings, const std::string& prompt_name,
                      const fs::path& out);

}  // namespace stagecoach
