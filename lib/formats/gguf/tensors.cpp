#include "formats/gguf/tensors.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "base/units.h"
#include "formats/gguf/names.h"

namespace stagecoach {
namespace {

using Floats = std::vector<float>;
using Change = std::function<void(Floats&)>;

/// Takes the `runs` runs of `length` elements from `first` as a table of `rows` rows, and transposes that table. Does
/// the same again every `stride` elements.
Change transposing(size_t rows, size_t runs, size_t length, size_t first = 0, size_t stride = SIZE_MAX) {
  return [=](Floats& values) {
    const Floats old = values;
    for (size_t start = first; start < values.size(); start += std::min(stride, values.size())) {
      for (size_t run = 0; run < runs; ++run) {
        const size_t row = run / (runs / rows);
        const size_t col = run % (runs / rows);
        std::copy_n(&old[start + run * length], length, &values[start + (col * rows + row) * length]);
      }
    }
  };
}

/// Applies `function` to the first `count` elements.
template <typename Function>
Change mapping(Function function, size_t count = SIZE_MAX) {
  return [=](Floats& values) {
    for (float& value : std::span(values).first(std::min(count, values.size()))) value = function(value);
  };
}

/// "a.b.weight" is "a.b" and ".weight". A name that ends neither so nor in ".bias" has no ending.
std::pair<std::string, std::string> module_and_ending(std::string_view name) {
  const size_t dot = name.ends_with(".weight") || name.ends_with(".bias") ? name.rfind('.') : name.size();
  return {std::string(name.substr(0, dot)), std::string(name.substr(dot))};
}

/// llama.cpp fixes the scores' factor, but for Granite. The queries make up the difference, of which Gemma 4 has none.
float query_factor(const ModelSpec& spec, size_t index, const GgufFamily& family) {
  if (family.name == "granite" || family.name == "gemma4") return 1;
  const BlockSpec& block = spec.block(index);
  const AttentionShape& shape = block.attention_shape;
  // It knows the Gemmas of 27B by their depth.
  const bool largest = (family.name == "gemma2" && spec.blocks == 46) || (family.name == "gemma3" && spec.blocks == 62);
  const float fixed = 1 / std::sqrt(static_cast<float>(largest ? spec.width / shape.heads : shape.head_dim));
  return shape.scale / fixed / static_cast<float>(block.scale_by_depth ? index + 1 : 1);
}

/// Here a key head serves neighbouring value heads, and in llama.cpp every n-th. `shape` is [outputs] or [outputs,
/// inputs].
Change retiling(const DeltaShape& delta, const std::string& module, const std::vector<size_t>& shape) {
  if (module == "ssm_out") return transposing(delta.key_heads, delta.value_heads, delta.value_dim, 0, shape[1]);
  const size_t cols = shape.size() > 1 ? shape[1] : 1;
  const size_t skipped = module == "attn_qkv" || module == "ssm_conv1d" ? 2 * delta.key_width() : 0;
  return transposing(delta.key_heads, delta.value_heads, (shape[0] - skipped) / delta.value_heads * cols,
                     skipped * cols);
}

/// What turns a block's tensor of `shape`, in which rows are outputs, into llama.cpp's `module`.
std::vector<Change> changes_for(const ModelSpec& spec, size_t index, const GgufFamily& family,
                                const std::string& module, const std::vector<size_t>& shape) {
  const BlockSpec& block = spec.block(index);
  const AttentionShape& heads = block.attention_shape;
  const size_t cols = shape.size() > 1 ? shape[1] : 1;
  const size_t head = heads.head_dim * cols;
  std::vector<Change> changes;
  if (module == "ssm_norm") return changes;
  if (module.ends_with("_norm") && spec.norm_offset != 0) {
    changes.push_back(mapping([offset = spec.norm_offset](float gain) { return gain + offset; }));
  }
  if (!has_attention(block)) {
    if (module == "ssm_a") changes.push_back(mapping([](float log_rate) { return -std::exp(log_rate); }));
    if (module.starts_with("ssm_") || module == "attn_qkv" || module == "attn_gate") {
      changes.push_back(retiling(spec.delta_shape, module, shape));
    }
    return changes;
  }
  if (family.rotates_neighbours && (module == "attn_q" || module == "attn_k")) {
    changes.push_back(transposing(2, heads.head_dim, cols, 0, head));
  }
  if (block.qkv_order == BlockSpec::QkvOrder::kByHead && module == "attn_qkv") {
    changes.push_back(transposing(heads.heads, 3 * heads.heads, head));
  }
  const bool makes_queries =
      block.query_norm.empty() ? module == "attn_q" || module == "attn_qkv" : module == "attn_q_norm";
  if (const float factor = query_factor(spec, index, family); makes_queries && factor != 1) {
    changes.push_back(mapping([factor](float weight) { return factor * weight; }, heads.heads * head));
  }
  return changes;
}

}  // namespace

GgufTensors::GgufTensors(const Model& model, const GgufFamily& family, GgufType type)
    : model_(model), family_(family), type_(type) {
  const ModelSpec& spec = model.spec();
  const std::string blocks = spec.body_prefix + spec.block_prefix;
  for (const auto& layer : model.layers()) {
    for (const Parameter& parameter : layer->parameters()) {
      if (parameter.role == Role::kAdapter) continue;
      for (const NamedTensor& tensor : parameter.tensors) {
        Conversion conversion{tensor.elements.size()};
        if (tensor.name.starts_with(blocks)) {
          const std::string_view rest = std::string_view(tensor.name).substr(blocks.size());
          const size_t dot = rest.find('.');
          plan_in_block(tensor, parse_count(rest.substr(0, dot)).value(), rest.substr(dot + 1), conversion);
        } else {
          plan_outer(tensor, conversion);
        }
        conversions_.push_back(std::move(conversion));
      }
    }
  }
  for (size_t block = 0; block < spec.blocks && family.name == "gptneox" && !spec.default_block.attention.expand.bias;
       ++block) {
    add_constant(fmt::format("blk.{}.attn_qkv.bias", block), Floats(spec.default_block.attention_shape.qkv_width()));
    add_constant(fmt::format("blk.{}.attn_output.bias", block), Floats(spec.width));
  }
}

void GgufTensors::plan_outer(const NamedTensor& tensor, Conversion& conversion) {
  const ModelSpec& spec = model_.spec();
  const auto [module, ending] = module_and_ending(tensor.name);
  const std::string name = outer_module_in_gguf(module, spec, family_);
  std::vector<size_t> shape = tensor.shape;
  if (name == "position_embd" && spec.first_position > 0) {
    shape[0] = spec.positions;
    conversion.steps.emplace_back([skipped = static_cast<std::ptrdiff_t>(spec.first_position * spec.width)](
                                      Floats& values) { values.erase(values.begin(), values.begin() + skipped); });
  }
  conversion.targets.push_back(add(name + ending, shape));
  if (name == "token_embd" && (spec.tied || spec.sequence_head) && family_.needs_head) {
    conversion.targets.push_back(add("output.weight", tensor.shape));
  }
  if (name == "output_norm") conversion.steps = changes_for(spec, 0, family_, name, tensor.shape);
}

void GgufTensors::plan_expert(const NamedTensor& tensor, size_t block, size_t expert, Conversion& conversion) {
  const MixtureSpec& mixture = model_.spec().mixture;
  const auto [module, ending] = module_and_ending(tensor.name);
  const std::vector<std::string> stacks = experts_in_gguf(module.substr(module.rfind('.') + 1));
  std::vector<size_t> shape = tensor.shape;
  if (mixture.clamped && shape.size() == 2) {
    conversion.steps.push_back(transposing(shape[0], conversion.elements, 1));
    std::swap(shape[0], shape[1]);
  }
  // Gates and values take turns.
  if (stacks.size() > 1) {
    conversion.steps.push_back(transposing(shape[0] / 2, shape[0], conversion.elements / shape[0]));
  }
  shape[0] /= stacks.size();
  shape.insert(shape.begin(), mixture.experts);
  for (const std::string& stack : stacks) {
    const std::string name = fmt::format("blk.{}.{}{}", block, stack, ending);
    conversion.targets.push_back(expert == 0 ? add(name, shape) : indices_.at(name));
  }
  conversion.splits = stacks.size() > 1;
  conversion.first = expert * conversion.elements / stacks.size();
}

void GgufTensors::plan_in_block(const NamedTensor& tensor, size_t block, std::string_view name,
                                Conversion& conversion) {
  const ModelSpec& spec = model_.spec();
  if (const std::optional<FusedPart> fused = fused_part_of(tensor.name)) {
    return plan_expert(tensor, block, fused->expert, conversion);
  }
  const auto [module, ending] = module_and_ending(name);
  std::vector<size_t> shape = tensor.shape;
  if (shape.size() == 3) shape = {shape[0], shape[2]};
  if (shape.size() == 2 && spec.transposed_weights) {
    conversion.steps.push_back(transposing(shape[0], conversion.elements, 1));
    std::swap(shape[0], shape[1]);
  }
  const std::string target = module_in_gguf(module, spec.block(block), family_);
  if (target == "ffn_gate_inp_shexp") shape = {shape.back()};
  std::ranges::move(changes_for(spec, block, family_, target, shape), std::back_inserter(conversion.steps));
  conversion.targets = {add(fmt::format("blk.{}.{}{}", block, target, ending), shape)};
}

size_t GgufTensors::add(std::string name, std::vector<size_t> shape) {
  const bool in_full = shape.size() == 1 || name.ends_with(".bias") || name.ends_with("ffn_gate_inp.weight") ||
                       name.ends_with("shortconv.conv.weight") || name.ends_with("ssm_conv1d.weight") ||
                       name == "position_embd.weight" || name == "token_types.weight";
  const bool fits = type_ != GgufType::kQ8 || shape.back() % kGgufBlock == 0;
  indices_[name] = tensors_.size();
  tensors_.push_back({std::move(name), std::move(shape), in_full ? GgufType::kF32 : fits ? type_ : GgufType::kF16});
  return tensors_.size() - 1;
}

void GgufTensors::add_constant(std::string name, std::vector<float> values) {
  const size_t index = add(std::move(name), {values.size()});
  constants_[index] = std::move(values);
}

void GgufTensors::write(GgufWriter& writer, LayerWriter write_layer) const {
  auto conversion = conversions_.begin();
  size_t written = 0;
  Floats held;
  const auto take = [&](std::span<const std::byte> piece) {
    const size_t before = held.size();
    held.resize(before + piece.size() / sizeof(float));
    std::memcpy(&held[before], piece.data(), piece.size());
    if (!conversion->steps.empty() && held.size() < conversion->elements) return;
    const size_t taken = held.size();
    for (const Step& step : conversion->steps) step(held);
    for (size_t index = 0; index < conversion->targets.size(); ++index) {
      const Range part =
          conversion->splits ? share(held.size(), conversion->targets.size(), index) : Range{0, held.size()};
      writer.write(conversion->targets[index], conversion->first + written,
                   std::span(held).subspan(part.begin, part.size()));
    }
    written += taken;
    held.clear();
    if (written < conversion->elements) return;
    written = 0;
    ++conversion;
  };
  for (const auto& layer : model_.layers()) write_layer(*layer, WeightStream{}, take);
  for (const auto& [index, values] : constants_) writer.write(index, 0, values);
}

}  // namespace stagecoach
