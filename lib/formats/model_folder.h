#pragma once

#include "formats/adapter_base.h"
#include "formats/model_description.h"
#include "formats/weight_stream.h"

// Writing a model or an adapter into a folder, a layer at a time, wherever its weights come from.

namespace stagecoach {

/// Gives the sink one layer's part of the stream.
using LayerWriter = FunctionRef<void(Layer&, const WeightStream&, ByteSink)>;

/// Whether a piece of the stream has a weight that its type could not hold, and what to say if a layer has.
bool has_overflow(const WeightStream& stream, std::span<const std::byte> piece);
std::string overflow_message(const ModelSpec& spec, size_t layer);

/// As `transformers` loads it. Throws an `InputError` if some weight is too large for `dtype`.
void write_model(const fs::path& folder, const Model& model, const ModelDescription& description, Dtype dtype,
                 LayerWriter write_layer);

/// The first part of that: the weights of an embedding model's dense modules.
void write_dense_modules(const fs::path& folder, const Model& model, Dtype dtype, LayerWriter write_layer);

/// As `peft` loads it, in the draft `folder` of `destination`.
void write_adapter(const fs::path& folder, const fs::path& destination, const Model& model, const AdapterBase& base,
                   LayerWriter write_layer);

}  // namespace stagecoach
