#pragma once

#include "base/function_ref.h"
#include "formats/gguf/writer.h"
#include "model/spec.h"

namespace stagecoach {

/// One of llama.cpp's architectures. Each is a fixed graph, which has only some of a config's settings.
struct GgufFamily {
  /// The value of "general.architecture".
  std::string_view name;
  /// RoPE rotates neighbouring elements of a head, not those that are half a head apart.
  bool rotates_neighbours = false;
  /// It takes a table with a divisor for each of RoPE's frequencies.
  bool rope_tables = false;
  /// Attention's output and the MLP may have biases.
  bool biases = false;
  bool windows = false;
  /// It never uses the token table as the head.
  bool needs_head = false;
  /// The heads together must be as wide as the model.
  bool heads_fill_width = false;
  Activation activation = Activation::kSilu;

  /// Such as "llama.block_count".
  std::string key(std::string_view part) const { return std::string(name) + "." + std::string(part); }
};

/// The one that computes this model. A setting that its graph lacks is an `InputError` that names it.
GgufFamily gguf_family(const ModelSpec& spec);

/// The n for which exactly each n-th block `differs`: one more than the blocks if none does, and 0 if there is no such
/// n.
size_t block_period(const ModelSpec& spec, bool (*differs)(const BlockSpec&));

/// A key whose value is a list, with a number for each block.
void add_for_blocks(GgufKeys& keys, std::string_view key, const ModelSpec& spec,
                    FunctionRef<size_t(size_t block)> value);

/// In a model that also has the gated delta rule or convolutions.
inline bool has_attention(const BlockSpec& block) { return !block.attention.sublayer; }

}  // namespace stagecoach
