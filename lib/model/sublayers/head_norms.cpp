#include "model/sublayers/head_norms.h"

namespace stagecoach {

HeadNorms::HeadNorms(const SublayerPlace& place) : shape_(place.block.attention_shape), width_(shape_.qkv_width()) {
  const BlockSpec& block = place.block;
  if (block.qkv_order == BlockSpec::QkvOrder::kGatedQueries) width_ += shape_.query_width();
  if (block.query_norm.empty()) return;
  const auto add = [&](const std::string& name, Range heads) {
    const size_t width = block.norms_span_heads ? cols_of(heads).size() : shape_.head_dim;
    parts_.push_back({Norm(place.owner, place.prefix + name, width), heads, heads});
  };
  const Range keys{shape_.heads, shape_.heads + shape_.kv_heads};
  const Range values{keys.end, keys.end + shape_.kv_heads};
  add(block.query_norm, {0, shape_.heads});
  if (block.takes_keys) return;
  add(block.key_norm, keys);
  if (!block.norms_values) return;
  parts_.push_back(
      {Norm::without_gain(place.owner.spec(), shape_.head_dim), block.keys_are_values ? keys : values, values});
}

HeadNorms::Normed HeadNorms::forward(ConstMatrix expanded, const Workspace& workspace) const {
  if (empty()) return {};
  Normed normed{workspace.floats(expanded.rows, width_),
                workspace.floats(expanded.rows, statistics_of(parts_.back().to).end)};
  for (const Part& part : parts_) {
    part.norm.forward(workspace.threads, expanded.slice_cols(cols_of(part.from)),
                      normed.statistics.matrix().slice_cols(statistics_of(part.to)),
                      normed.qkv.matrix().slice_cols(cols_of(part.to)));
  }
  const Range rest{cols_of(parts_.back().from).end, expanded.cols};
  copy_to(workspace.threads, expanded.slice_cols(rest), normed.qkv.matrix().slice_cols(rest));
  return normed;
}

void HeadNorms::backward(Tensor& expanded, Normed normed, const Workspace& workspace) {
  const Matrix grad = normed.qkv.matrix();
  for (Part& part : parts_) {
    const Matrix own = grad.slice_cols(cols_of(part.to));
    part.norm.backward_groups(workspace, expanded.matrix().slice_cols(cols_of(part.from)),
                              normed.statistics.matrix().slice_cols(statistics_of(part.to)), own);
    if (part.from != part.to) add_to(workspace.threads, own, grad.slice_cols(cols_of(part.from)));
  }
  if (expanded.cols() == width_) {
    expanded = std::move(normed.qkv);
  } else {
    copy_to(workspace.threads, grad.slice_cols({0, expanded.cols()}), expanded.matrix());
  }
}

size_t HeadNorms::bytes(size_t tokens) const {
  return empty() ? 0 : float_bytes(tokens, width_ + (2 * shape_.heads + shape_.kv_heads) * kNormStatistics);
}

}  // namespace stagecoach
