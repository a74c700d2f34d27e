#pragma once

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "support/scratch.h"

// Configs and tokenizers for the tests of GGUF exports.

namespace stagecoach::test {

/// A small config of this type, with `members` in place of its own. Its rows fit q8_0's blocks.
inline Json small_config(std::string_view type, std::string_view members = "") {
  Json config = Json::parse(R"({"vocab_size": 256, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 1024,
    "pad_token_id": null, "sliding_window": null})");
  config["model_type"] = type;
  config.update(Json::parse("{" + std::string(members) + "}"));
  return config;
}

/// One of fixtures/tokenizers, with a JSON merge patch that lacks its outer braces.
inline Json patched_tokenizer(std::string_view name, std::string_view members = "") {
  Json tokenizer = read_json_object(fixture("tokenizers") / name / "tokenizer.json");
  tokenizer.merge_patch(Json::parse("{" + std::string(members) + "}"));
  return tokenizer;
}

/// A pre-tokenizer that cuts by `pattern` alone.
inline Json splitting_by(std::string_view pattern) {
  const Json split{{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}};
  return {{"type", "Sequence"}, {"pretokenizers", {split, {{"type", "ByteLevel"}, {"use_regex", false}}}}};
}

/// "pieces" without the added tokens that have capabilities of their own.
inline Json plain_pieces(std::string_view name = "pieces", std::string_view members = "") {
  Json tokenizer = patched_tokenizer(name, members);
  for (Json& token : tokenizer["added_tokens"]) token["lstrip"] = token["normalized"] = false;
  return tokenizer;
}

inline constexpr std::string_view kQwenPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

}  // namespace stagecoach::test
