#include "formats/gguf/names.h"

#include <map>

#include "formats/gguf/draft.h"

namespace stagecoach {

std::string module_in_gguf(const std::string& module, const BlockSpec& block, const GgufFamily& family) {
  const std::map<std::string, std::string> names{
      {block.attention.norm, "attn_norm"},
      {block.attention.norm_after, "post_attention_norm"},
      {block.mlp.norm,
       family.name.starts_with("qwen35") || family.name == "gpt-oss" ? "post_attention_norm" : "ffn_norm"},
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
      {"self_attn.out_proj", "attn_output"},
      {"self_attn.sinks", "attn_sinks.weight"},
      {"conv.in_proj", "shortconv.in_proj"},
      {"conv.conv", "shortconv.conv"},
      {"conv.out_proj", "shortconv.out_proj"},
      {"feed_forward.w1", "ffn_gate"},
      {"feed_forward.w3", "ffn_up"},
      {"feed_forward.w2", "ffn_down"},
      {"feed_forward.gate", "ffn_gate_inp"},
      {"feed_forward.expert_bias", "exp_probs_b.bias"},
      {"mlp.router", "ffn_gate_inp"},
      {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
      {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
      {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
      {"mlp.shared_expert_gate", "ffn_gate_inp_shexp"},
      {"router.proj", "ffn_gate_inp"},
      {"router.scale", "ffn_gate_inp.scale"},
      {"router.per_expert_scale", "ffn_down_exps.scale"},
      {"pre_feedforward_layernorm", "ffn_norm"},
      {"pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
      {"post_feedforward_layernorm_1", "post_ffw_norm_1"},
      {"post_feedforward_layernorm_2", "post_ffw_norm_2"},
      {"per_layer_input_gate", "inp_gate"},
      {"per_layer_projection", "proj"},
      {"post_per_layer_input_norm", "post_norm"},
      {"layer_scalar", "layer_output_scale.weight"},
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

std::vector<std::string> experts_in_gguf(std::string_view module) {
  if (module == kExpertsGateUp) return {"ffn_gate_exps", "ffn_up_exps"};
  if (module == "gate_proj" || module == "w1") return {"ffn_gate_exps"};
  return {module == "up_proj" || module == "w3" ? "ffn_up_exps" : "ffn_down_exps"};
}

std::string outer_module_in_gguf(const std::string& module, const ModelSpec& spec, const GgufFamily& family) {
  const std::map<std::string, std::string> names{
      {spec.token_table, "token_embd"},
      {spec.position_table, "position_embd"},
      {spec.final_norm, family.name.starts_with("lfm2") ? "token_embd_norm" : "output_norm"},
      {spec.type_table, "token_types"},
      {spec.embedding_norm, "token_embd_norm"},
      {spec.layer_inputs.table, "per_layer_token_embd"},
      {spec.layer_inputs.projection, "per_layer_model_proj"},
      {spec.layer_inputs.norm, "per_layer_proj_norm"},
      {spec.head, "output"}};
  return names.at(spec.bare_name(module));
}

}  // namespace stagecoach
