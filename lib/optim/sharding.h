#pragma once

#include "model/parameter.h"

namespace stagecoach {

/// How one tensor of an optimizer's state is stored: so many 32-bit words for each block of elements. Each named
/// tensor of a parameter starts a block.
struct StateFormat {
  size_t block_elements = 1;
  size_t block_words = 1;
  /// Follows the state's name in a snapshot.
  std::string_view suffix{};

  bool is_floats() const { return block_elements == 1; }
};

/// Cuts a parameter's update, and the state for it, into a run of whole blocks for each replica.
class Sharding {
 public:
  /// Some consecutive elements, and their words in each whole tensor of state.
  struct Shard {
    Range elements;
    Range words;
  };

  /// `parameter` must outlive it.
  Sharding(const Parameter& parameter, StateFormat format, size_t replicas)
      : parameter_(&parameter), format_(format), replicas_(replicas) {}

  const StateFormat& format() const { return format_; }
  size_t words() const { return words_of(parameter_->tensors.back()).end; }
  /// Of one of the parameter's tensors.
  Range words_of(const NamedTensor& tensor) const;

  Shard shard_of(size_t replica) const;
  Shard part_in(const Shard& shard, const NamedTensor& tensor) const {
    return {common_part(shard.elements, tensor.elements), common_part(shard.words, words_of(tensor))};
  }

 private:
  size_t blocks_of(const NamedTensor& tensor) const { return ceil_div(tensor.elements.size(), format_.block_elements); }
  size_t first_element(size_t block) const;

  const Parameter* parameter_;
  StateFormat format_;
  size_t replicas_;
};

}  // namespace stagecoach
