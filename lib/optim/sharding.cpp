#include "optim/sharding.h"

namespace stagecoach {

Range Sharding::words_of(const NamedTensor& tensor) const {
  if (format_.is_floats()) return tensor.elements;
  Range words;
  for (const NamedTensor& one : std::span(parameter_->tensors.data(), &tensor + 1)) {
    words = {words.end, words.end + blocks_of(one) * format_.block_words};
  }
  return words;
}

size_t Sharding::first_element(size_t block) const {
  for (const NamedTensor& tensor : parameter_->tensors) {
    if (block < blocks_of(tensor)) return tensor.elements.begin + block * format_.block_elements;
    block -= blocks_of(tensor);
  }
  return parameter_->shape.elements();
}

Sharding::Shard Sharding::shard_of(size_t replica) const {
  const Range blocks = share(words() / format_.block_words, replicas_, replica);
  return {{first_element(blocks.begin), first_element(blocks.end)},
          {blocks.begin * format_.block_words, blocks.end * format_.block_words}};
}

}  // namespace stagecoach
