#pragma once

#include "formats/adapter_config.h"
#include "model/spec.h"

namespace stagecoach {

/// What each tensor of a `peft` adapter does to a model. The keys are the model's tensors, as `ModelSpec::bare_name`
/// gives them, and the strings in the values are names in the file.
struct AdapterContents {
  /// scale * b a is added to a weight.
  struct Update {
    /// [rank, inputs] and [outputs, rank]
    std::string a{};
    std::string b{};
    /// DoRA's. Empty for none.
    std::string lengths{};
    LoraSize size{};
    /// The weight is [inputs, outputs], as a table that is looked up is.
    bool transposed = false;
    bool looked_up = false;

    /// Unless 0, the two hold the matrices of so many experts: a as [experts, rank, inputs], and b as
    /// [outputs, rank, experts]. With `swapped`, a has the outputs and b the inputs.
    size_t experts = 0;
    bool swapped = false;
  };

  /// It takes the place of the model's own.
  struct Whole {
    std::string name;
    /// Otherwise it is a copy of the base that the adapter was made on, which may have been resized.
    bool trained = false;
  };

  /// They take the place of some of a table's.
  struct Rows {
    std::string name;
    std::vector<Token> tokens;
  };

  /// Throws an `InputError` unless every tensor fits `spec`, or is a vision tower's and is `ignored`.
  AdapterContents(const AdapterConfig& config, const ModelSpec& spec, const std::vector<std::string>& ignored);

  /// The rows of the adapter's tables, if it has any that differ from the model's.
  static std::optional<size_t> resized_vocabulary(const SafetensorsFile& file, const ModelSpec& spec);

  SafetensorsFile file;
  std::map<std::string, Update> updates;
  std::map<std::string, Whole> wholes;
  std::map<std::string, Rows> rows;
  /// As in `AdapterLayout`.
  bool unties = false;
  size_t vocab_size = 0;
  /// Whether it changes any matrix outside the blocks.
  bool changes_tables = false;
};

}  // namespace stagecoach
