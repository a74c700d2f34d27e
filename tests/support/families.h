#pragma once

#include <array>

namespace stagecoach::test {

/// The cases of fixtures/oracle that have a model of their own.
inline constexpr std::array kOracleModels{"gpt2-tied", "gpt2-untied", "llama", "llama-bias",
                                          "mistral",   "qwen2",       "qwen3", "llama-bf16"};

/// The cases of fixtures/oracle that fixtures/families.py describes.
inline constexpr std::array kOracleFamilies{"mistral-window",
                                            "qwen2-yarn",
                                            "gemma2",
                                            "gemma3",
                                            "phi3",
                                            "smollm3",
                                            "granite",
                                            "olmo2",
                                            "olmo3",
                                            "gpt-neox",
                                            "ministral3",
                                            "qwen3.5",
                                            "mixtral",
                                            "olmoe",
                                            "qwen3-moe",
                                            "gemma3-vision",
                                            "mistral3-vision",
                                            "qwen3.5-vision",
                                            "lfm2",
                                            "lfm2-moe",
                                            "gpt-oss",
                                            "gemma4",
                                            "gemma4-moe-vision",
                                            "qwen3.5-moe-vision"};

}  // namespace stagecoach::test
