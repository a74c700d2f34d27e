#include "formats/gguf/tensors.h"

#include <cmath>
#include <cstring>

#include "base/units.h"
#include "formats/gguf/draft.h"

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

/// llama.cpp's name for a module of a block, other than an expert's.
std::string module_in_gguf(const std::string& module, const BlockSpec& block, const GgufFamily& family) {
  const std::map<std::string, std::string> names{
      {block.attention.norm, "attn_norm"},
      {block.attention.norm_after, "post_attention_norm"},
      {block.mlp.norm, family.name == "qwen35" ? "post_attention_norm" : "ffn_norm"},
      {block.mlp.norm_after, "post_ffw_norm"},
      {block.attention.norm_of_sum, "attn_output_norm"},
      {block.mlp.norm_of_sum, "layer_output_norm"},
      {block.query_norm, "attn_q_norm"},
      {block.key_norm, "attn_k_norm"},
      {"self_attn.q_proj", "attn_q"},
      {"self_attn.k_proj", "attn_k"},
      {"self_attn.v_proj", "attn_v"},
      {"self_attn.qkv_proj", "attn_qkv"},
      {"self_attn.o_proj", "attn_output"},
      {"mlp.gate_proj", "ffn_gate"},
      {"mlp.up_proj", "ffn_up"},
      {"mlp.gate_up_proj", "ffn_up"},
      {"mlp.down_proj", "ffn_down"},
      {"mlp.gate", "ffn_gate_inp"},
      {"block_sparse_moe.gate", "ffn_gate_inp"},
      {"attn.c_attn", "attn_qkv"},
      {"attn.c_proj", "attn_output"},
      {"mlp.c_fc", "ffn_up"},
      {"mlp.c_proj", "ffn_down"},
      {"attention.query_key_value", "attn_qkv"},
      {"attention.dense", "attn_output"},
      {"mlp.dense_h_to_4h", "ffn_up"},
      {"mlp.dense_4h_to_h", "ffn_down"},
      {"attention.self.query", "attn_q"},
      {"attention.self.key", "attn_k"},
      {"attention.self.value", "attn_v"},
      {"attention.output.dense", "attn_output"},
      {"intermediate.dense", "ffn_up"},
      {"output.dense", "ffn_down"},
      {"attention.q_lin", "attn_q"},
      {"attention.k_lin", "attn_k"},
      {"attention.v_lin", "attn_v"},
      {"attention.out_lin", "attn_output"},
      {"ffn.lin1", "ffn_up"},
      {"ffn.lin2", "ffn_down"},
      {"attn.Wqkv", "attn_qkv"},
      {"attn.Wo", "attn_output"},
      {"mlp.Wi", "ffn_up"},
      {"mlp.Wo", "ffn_down"},
      {"linear_attn.in_proj_qkv", "attn_qkv"},
      {"linear_attn.in_proj_z", "attn_gate"},
      {"linear_attn.in_proj_b", "ssm_beta"},
      {"linear_attn.in_proj_a", "ssm_alpha"},
      {"linear_attn.conv1d", "ssm_conv1d"},
      {"linear_attn.A_log", "ssm_a"},
      {"linear_attn.dt_bias", "ssm_dt.bias"},
      {"linear_attn.norm", "ssm_norm"},
      {"linear_attn.out_proj", "ssm_out"}};
  const auto found = names.find(module);
  if (found == names.end()) refuse_gguf("module \"" + module + "\"", "llama.cpp has no place for it");
  return found->second;
}

std::string expert_in_gguf(std::string_view module) {
  if (module == "gate_proj" || module == "w1") return "ffn_gate_exps";
  return module == "up_proj" || module == "w3" ? "ffn_up_exps" : "ffn_down_exps";
}

/// "a.b.weight" is "a.b" and ".weight". A name that ends neither so nor in ".bias" has no ending.
std::pair<std::string, std::string> module_and_ending(std::string_view name) {
  const size_t dot = name.ends_with(".weight") || name.ends_with(".bias") ? name.rfind('.') : name.size();
  return {std::string(name.substr(0, dot)), std::string(name.substr(dot))};
}

/// llama.cpp fixes the scores' factor, but for Granite. The queries make up the difference.
float query_factor(const ModelSpec& spec, size_t index, const GgufFamily& family) {
  if (family.name == "granite") return 1;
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
  const std::map<std::string, std::string> names{{spec.body_prefix + spec.token_table, "token_embd"},
                                                 {spec.body_prefix + spec.position_table, "position_embd"},
                                                 {spec.body_prefix + spec.final_norm, "output_norm"},
                                                 {spec.body_prefix + spec.type_table, "token_types"},
                                                 {spec.body_prefix + spec.embedding_norm, "token_embd_norm"},
                                                 {spec.head, "output"}};
  const std::string& name = names.at(module);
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

void GgufTensors::plan_in_block(const NamedTensor& tensor, size_t block, std::string_view name,
                                Conversion& conversion) {
  constexpr std::string_view kExperts = ".experts.";
  const ModelSpec& spec = model_.spec();
  const auto [module, ending] = module_and_ending(name);
  if (const size_t at = module.find(kExperts); at != std::string::npos) {
    // A block's experts are stacked in one tensor.
    const std::string_view rest = std::string_view(module).substr(at + kExperts.size());
    const size_t dot = rest.find('.');
    const size_t expert = parse_count(rest.substr(0, dot)).value();
    const std::string stack = fmt::format("blk.{}.{}.weight", block, expert_in_gguf(rest.substr(dot + 1)));
    conversion.targets = {expert == 0 ? add(stack, {0, tensor.shape[0], tensor.shape[1]}) : indices_.at(stack)};
    conversion.first = expert * conversion.elements;
    ++tensors_[conversion.targets[0]].shape[0];
    return;
  }
  std::vector<size_t> shape = tensor.shape;
  if (shape.size() == 3) shape = {shape[0], shape[2]};
  if (shape.size() == 2 && spec.transposed_weights) {
    conversion.steps.push_back(transposing(shape[0], conversion.elements, 1));
    std::swap(shape[0], shape[1]);
  }
  const std::string target = module_in_gguf(module, spec.block(block), family_);
  std::ranges::move(changes_for(spec, block, family_, target, shape), std::back_inserter(conversion.steps));
  conversion.targets = {add(fmt::format("blk.{}.{}{}", block, target, ending), shape)};
}

size_t GgufTensors::add(std::string name, std::vector<size_t> shape) {
  const bool in_full = shape.size() == 1 || name.ends_with("ffn_gate_inp.weight") ||
                       name.ends_with("ssm_conv1d.weight") || name == "position_embd.weight" ||
                       name == "token_types.weight";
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
    for (const size_t target : conversion->targets) writer.write(target, conversion->first + written, held);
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
