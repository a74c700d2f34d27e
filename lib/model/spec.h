#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/strings.h"
#include "kernels/activation.h"
#include "kernels/attention.h"
#include "kernels/delta_rule.h"
#include "kernels/quantized.h"
#include "model/carried_spec.h"
#include "model/mixture_spec.h"
#include "model/options.h"
#include "model/sequence_head_spec.h"

namespace stagecoach {

/// Linear modules that read the same input. They are stored and multiplied as one.
struct LinearSpec {
  struct Module {
    std::string name;
    size_t outputs = 0;
  };
  std::vector<Module> modules;
  bool bias = false;
};

class Sublayer;
struct SublayerPlace;

/// Makes the middle of a branch. Sizes that only that kind of sublayer has go in the closure.
using SublayerMaker = std::function<std::unique_ptr<Sublayer>(const SublayerPlace&)>;

/// What a branch adds to the residual stream x: scale * norm_after(sublayer(norm(x))). Most sublayers are
/// project(inner_forward(expand(.))). Names are relative to the block, and a norm without one is left out.
struct BranchSpec {
  std::string norm;
  LinearSpec expand;
  LinearSpec project;
  std::string norm_after{};
  float scale = 1;
  /// Without it, a block's first branch is attention, and its second an MLP.
  SublayerMaker sublayer{};
  /// A post-norm block's, on the sum of x and the branch.
  std::string norm_of_sum{};
  /// What `make_summed_parts` adds up. One without a maker is an MLP.
  std::vector<BranchSpec> parts{};

  /// Adds the names of its linear modules that `names` lacks.
  void list_modules(std::vector<std::string>& names) const {
    for (const LinearSpec* linear : {&expand, &project}) {
      for (const LinearSpec::Module& module : linear->modules) {
        if (std::ranges::count(names, module.name) == 0) names.push_back(module.name);
      }
    }
    for (const BranchSpec& part : parts) part.list_modules(names);
  }
};

/// What RoPE's frequencies were made from, for a format that stores this and not them.
struct RopeOrigin {
  enum class Scaling { kNone, kLinear, kLlama3, kYarn, kLongRope, kProportional };
  float theta = 0;
  Scaling scaling = Scaling::kNone;
  /// Of the linear scaling and of YaRN.
  double factor = 1;
  /// Of YaRN: the context before it was stretched, and whether its blend starts and ends where it does by default.
  size_t first_context = 0;
  bool usual_blend = true;
  /// Whether those ends are rounded to whole frequencies.
  bool truncates = true;

  bool operator==(const RopeOrigin&) const = default;
};

/// A branch that mixes tokens, then one that works on each alone.
struct BlockSpec {
  BranchSpec attention;
  AttentionShape attention_shape;
  std::optional<size_t> sliding_window;
  /// Block b's scores are also divided by b + 1.
  bool scale_by_depth = false;
  /// Empty without RoPE.
  std::vector<float> rope_frequencies;
  /// Norms on each head's queries and keys. Empty for none.
  std::string query_norm;
  std::string key_norm;

  /// Gated if `expand` is twice as wide as `mlp_width`: the gate, then the values.
  BranchSpec mlp;
  /// 0 for the outputs of `mlp.expand`'s first module.
  size_t mlp_width = 0;
  Activation activation = Activation::kGeluTanh;

  /// A third branch, after the MLP's sum, and the index in `ModelSpec::carried` of the per-layer input that it reads.
  BranchSpec ending;
  std::optional<size_t> layer_input;
  /// A buffer of one number that multiplies the block's output, or empty for none.
  std::string output_scale;

  /// Both branches read the block's input.
  bool parallel = false;

  /// The factor of RoPE's cosines and sines. It rotates two elements of a head for each frequency, and leaves the rest.
  float rope_scale = 1;
  /// LongRoPE's, for sequences that are longer than `long_rope_after`.
  std::vector<float> long_rope_frequencies;
  size_t long_rope_after = SIZE_MAX;
  /// The query at position p is multiplied by 1 + query_growth * ln(1 + floor(p / query_growth_period)).
  float query_growth = 0;
  size_t query_growth_period = 1;
  /// `query_norm` and `key_norm` each take all heads as one.
  bool norms_span_heads = false;
  /// Each head's values get a norm without a gain. They may be made from the keys' columns, and have none of their own.
  bool norms_values = false;
  bool keys_are_values = false;
  /// Indices in `ModelSpec::carried`. It gives its finished keys and values to later blocks, or it takes an earlier
  /// block's, and expands only to queries.
  std::optional<size_t> gives_keys;
  std::optional<size_t> takes_keys;
  /// The tensor of kernels/attention_sinks.h, or empty for none.
  std::string sinks;
  /// How `attention.expand` orders its outputs.
  enum class QkvOrder {
    kApart,
    /// Each head's query, key and value.
    kByHead,
    /// Each head's query and the gate of its result, then the keys and the values.
    kGatedQueries
  };
  QkvOrder qkv_order = QkvOrder::kApart;
  RopeOrigin rope_origin;
};

/// Gemma 4's per-layer inputs, which the embedding makes from a second table and a projection of its own result.
struct LayerInputSpec {
  /// Of each block's. 0 if the model has none.
  size_t width = 0;
  size_t rows = 0;
  std::string table = "embed_tokens_per_layer";
  std::string projection = "per_layer_model_projection";
  std::string norm = "per_layer_projection_norm";
};

/// How a quantized checkpoint holds some weights of its blocks.
struct StoredCodes {
  Coding coding = Coding::kFp8;
  /// The outputs and inputs that share one of FP8's scales. 0 for all of them.
  size_t block_rows = 0;
  size_t block_cols = 0;
  /// By a weight's bare name. The config gives a guess, which the files replace once they are open.
  std::function<bool(const std::string&)> holds{};

  /// Whether a `PackedWeight` can hold them, which has one such scale for a group. Published blocks are 128 wide.
  bool fits_panels() const { return block_cols % kGroupInputs == 0; }
};

/// A transformer decoder or encoder, and the names that `transformers` gives its tensors. An architecture is a function
/// from a config to this.
struct ModelSpec {
  std::string architecture;
  /// The class that `transformers` loads it as, with the head that predicts tokens. An encoder has only the stem.
  std::string class_name;
  /// Its attention is bidirectional, and it always has a `sequence_head`.
  bool encoder = false;
  size_t vocab_size = 0;
  size_t width = 0;
  size_t blocks = 0;
  size_t positions = 0;

  /// Describes every block that `vary` was not called for.
  BlockSpec default_block;
  /// By index.
  std::map<size_t, BlockSpec> varied_blocks;
  std::vector<CarriedSpec> carried;
  LayerInputSpec layer_inputs;
  /// How many blocks have a mixture of experts.
  size_t mixture_blocks = 0;
  /// Of the blocks that have a mixture, and of those that have the gated delta rule.
  MixtureSpec mixture;
  DeltaShape delta_shape;
  /// What `transformers` calls a block's experts, and whether an export has them as its two tensors, or one by one.
  std::string experts_module;
  bool fuses_experts = false;

  /// What the names of all tensors but the head's start with. Some files leave it out.
  std::string body_prefix;
  std::string token_table;
  /// Empty for a model with RoPE.
  std::string position_table;
  /// RoBERTa's positions start after the row of its padding token.
  size_t first_position = 0;
  /// Empty for a model without token types.
  std::string type_table;
  size_t token_types = 0;
  /// Of the embedding's sum. Empty for none, as is `final_norm`.
  std::string embedding_norm;
  /// Followed by the block's index.
  std::string block_prefix;
  std::string final_norm;
  std::string head = "lm_head";
  /// How files spell the starts of some names, where that differs from the modules of `transformers`, which name an
  /// adapter's.
  std::vector<std::pair<std::string, std::string>> stored_prefixes;
  /// It is the text part of a larger model, whose other tensors an export passes on.
  bool wrapped = false;

  /// In place of the head that predicts tokens. `set_head` sets it.
  std::optional<SequenceHeadSpec> sequence_head;
  /// The head of the family's class for sequence classification, whose last layer has no outputs yet.
  SequenceHeadSpec classifier{{Pooling::kLast}, {{.name = "score", .bias = false}}, true};
  /// What `body_prefix` and `tied` were before there was a `sequence_head`. Under an embedding's, names have no prefix.
  std::string family_prefix;
  bool ties_token_head = false;

  bool tied = false;
  /// An adapter has untied it, so the files have one table for both.
  bool stores_one_table = false;
  /// Looking this token up gives its row no gradient.
  std::optional<Token> padding_token;

  /// LayerNorm, or else RMSNorm.
  bool layer_norm = false;
  bool norm_bias = true;
  float norm_epsilon = 0;
  /// Added to each stored gain of a norm.
  float norm_offset = 0;
  float embedding_scale = 1;
  float logit_scale = 1;
  /// As `AttentionShape::soft_cap`.
  float logit_cap = 0;
  /// Linear weights are [in, out], not [out, in].
  bool transposed_weights = false;
  /// Dropout also acts on the embedding and on each branch's result, not only on attention's weights.
  bool residual_dropout = false;

  float initial_deviation = 0;
  /// For the weights that write to the residual stream.
  float initial_project_deviation = 0;
  /// What the config says that its weights are stored as.
  Dtype stored_dtype = Dtype::kF32;
  std::optional<StoredCodes> codes;
  /// What the embedding and the head are frozen as, where that is narrower than the blocks' weights.
  std::optional<Dtype> table_dtype;

  /// Nothing for the head that predicts tokens.
  void set_head(std::optional<SequenceHeadSpec> head) {
    if (!sequence_head) {
      family_prefix = body_prefix;
      ties_token_head = tied;
    }
    sequence_head = std::move(head);
    tied = ties_token_head && !sequence_head;
    body_prefix = embeds() ? "" : family_prefix;
  }
  bool classifies() const { return sequence_head && sequence_head->classifies; }
  bool embeds() const { return sequence_head && !sequence_head->classifies; }
  /// The class that `transformers` loads it as, with the head that it has.
  std::string class_with_head() const {
    if (!sequence_head) return class_name;
    const std::string stem =
        class_name.substr(0, std::min(class_name.find("ForCausalLM"), class_name.find("LMHeadModel")));
    return stem + (classifies() ? "ForSequenceClassification" : "Model");
  }
  /// What the names of the body's tensors may start with, which depends on the head.
  const std::string& optional_prefix() const { return sequence_head ? family_prefix : body_prefix; }
  /// A name in the body, as the family's class without a head spells it.
  std::string bare_name(const std::string& name) const { return without_prefix(name, optional_prefix()); }

  bool is_coded(const std::string& tensor) const { return codes && codes->holds(bare_name(tensor)); }

  /// That of the embedding.
  std::string table_module() const { return body_prefix + token_table; }
  /// Whether LoRA adapts that module, or `head`.
  bool adapts_table(const LoraSettings& lora, const std::string& module) const {
    return lora.size_for(module, bare_name(module), false).has_value();
  }
  /// Whether it adapts either, or trains either whole.
  bool changes_tables(const LoraSettings& lora) const {
    return std::ranges::any_of(std::array{table_module(), head}, [&](const std::string& module) {
      return adapts_table(lora, module) || lora.layout.saved.contains(bare_name(module) + ".weight");
    });
  }

  std::string stored_name(const std::string& name) const {
    for (const auto& [prefix, stored] : stored_prefixes) {
      if (name.starts_with(prefix)) return stored + name.substr(prefix.size());
    }
    return name;
  }

  const BlockSpec& block(size_t index) const {
    return varied_blocks.contains(index) ? varied_blocks.at(index) : default_block;
  }
  /// That block's own description, which starts as a copy of the default one.
  BlockSpec& vary(size_t index) { return varied_blocks.try_emplace(index, block(index)).first->second; }

  /// The embedding, each block's two halves, and the head.
  size_t layers() const { return 2 * blocks + 2; }

  /// The columns of all the carried tensors that pass from the layer before `layer` to it.
  size_t carried_cols(size_t layer) const {
    size_t cols = 0;
    for (const CarriedSpec& one : carried) cols += one.crosses_edge_before(layer) ? one.cols : 0;
    return cols;
  }

  /// The names of the linear modules that any block has.
  std::vector<std::string> linear_modules() const {
    std::vector<std::string> names;
    for (size_t index = 0; index < blocks; ++index) {
      block(index).attention.list_modules(names);
      block(index).mlp.list_modules(names);
      block(index).ending.list_modules(names);
    }
    return names;
  }
};

}  // namespace stagecoach
