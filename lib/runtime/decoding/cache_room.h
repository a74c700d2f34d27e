#pragma once

#include <vector>

#include "runtime/decoding/generator.h"

namespace stagecoach {

/// How many sequences the ranks of a decoding pipeline have memory for.
class CacheRoom {
 public:
  /// For one sequence at a time.
  CacheRoom() = default;
  /// Every rank calls it, with what it has for caches and activations, or nothing if its pipeline holds no weights. No
  /// sequence may be open.
  CacheRoom(World& world, DecodingStages& stages, Generator& generator, std::optional<size_t> free_bytes);

  /// The share of the room that a sequence of so many tokens takes, on the rank where that is most.
  double share_of(size_t length) const;
  /// Throws an `InputError` if one such sequence alone does not fit. `flag` is the option that would shorten it.
  void require(size_t length, std::string_view what, std::string_view flag) const;

 private:
  struct OnRank {
    size_t free_bytes;
    size_t sequence_bytes;
    size_t token_bytes;

    size_t bytes_for(size_t length) const { return sequence_bytes + length * token_bytes; }
  };

  std::vector<OnRank> ranks_;
};

}  // namespace stagecoach
