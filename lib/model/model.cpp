#include "model/model.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/strings.h"
#include "model/layers/embedding.h"
#include "model/layers/half_block.h"

namespace stagecoach {
namespace {

/// Those outside the blocks: the embedding, any projection of it, and any head that predicts tokens.
std::vector<std::string> table_modules(const ModelSpec& spec) {
  std::vector modules{spec.table_module()};
  if (spec.layer_inputs.width > 0) modules.push_back(spec.body_prefix + spec.layer_inputs.projection);
  if (!spec.sequence_head) modules.push_back(spec.head);
  return modules;
}

void require_known_targets(const ModelSpec& spec, const LoraSettings& lora) {
  std::vector<std::string> modules = spec.linear_modules();
  if (spec.mixture_blocks > 0) modules.emplace_back(kExpertsTarget);
  std::ranges::move(table_modules(spec), std::back_inserter(modules));
  for (const std::string& target : lora.targets) {
    const LoraSettings alone{.targets = {target}};
    if (std::ranges::none_of(modules, [&](const std::string& module) { return alone.adapts(module); })) {
      throw InputError("--lora-targets: a {} model has no module \"{}\". It has {}; the part after the dot is enough.",
                       spec.architecture, target, join(modules, ", "));
    }
  }
  if (!lora.tokens.empty() && spec.changes_tables(lora)) {
    throw InputError(
        "single tokens cannot be trained where LoRA also trains the embedding or the head. Choose one way.");
  }
  for (const Token token : lora.tokens) {
    if (token >= 0 && static_cast<size_t>(token) < spec.vocab_size) continue;
    throw InputError("the token {} cannot be trained: the model has {} tokens.", token, spec.vocab_size);
  }
}

}  // namespace

Model::Model(ModelSpec spec, ModelOptions options)
    : spec_(std::move(spec)), options_(std::move(options)), rope_(options_.positions) {
  if (options_.lora) require_known_targets(spec_, *options_.lora);
  options_.head_slices = Head::possible_slices(spec_, options_);
  layers_.push_back(std::make_unique<Embedding>(spec_, options_));
  while (is_in_block(layers_.size(), spec_.layers())) {
    layers_.push_back(std::make_unique<HalfBlock>(spec_, options_, layers_.size(), rope_));
  }
  if (spec_.sequence_head) {
    layers_.push_back(std::make_unique<SequenceHead>(spec_, options_, *spec_.sequence_head));
  } else {
    for (size_t slice = 0; slice < options_.head_slices; ++slice) {
      layers_.push_back(std::make_unique<Head>(spec_, options_, slice > 0 ? &head() : nullptr));
    }
  }
}

size_t Model::count_parameters(Role role) const {
  return sum_over_parameters([&](const Parameter& one) { return one.role == role ? one.shape.elements() : 0; });
}

size_t Model::sum_over_parameters(FunctionRef<size_t(const Parameter&)> measure) const {
  size_t sum = 0;
  for (const auto& layer : layers_) {
    for (const Parameter& parameter : layer->parameters()) sum += measure(parameter);
  }
  return sum;
}

std::vector<std::string> Model::adapted_modules() const {
  std::vector<std::string> modules = spec_.linear_modules();
  std::erase_if(modules, [&](const std::string& module) { return !options_.lora || !options_.lora->adapts(module); });
  for (std::string& module : table_modules(spec_)) {
    if (options_.lora && spec_.adapts_table(*options_.lora, module)) modules.push_back(std::move(module));
  }
  return modules;
}

std::string layer_name(const ModelSpec& spec, size_t index, size_t head_slices) {
  if (index == 0) return "embedding";
  if (index + 1 >= spec.layers()) return head_slices == 1 ? "head" : fmt::format("head {}", index + 1 - spec.layers());
  return fmt::format("{} {}", is_attention(index, spec.layers()) ? "attention" : "MLP", block_of(index));
}

std::uint64_t hash_weights(const Layer& layer, bool adapters) {
  if (!adapters && layer.loaded_hash()) return *layer.loaded_hash();
  Hasher hasher;
  for (const Parameter& parameter : layer.parameters()) {
    if (layer.is_in_adapter(parameter) == adapters) parameter.add_to_hash(hasher);
  }
  return hasher.value();
}

std::uint64_t combine_hashes(std::span<const std::uint64_t> layers) { return hash_bytes(std::as_bytes(layers)); }

}  // namespace stagecoach
