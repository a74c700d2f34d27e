#include "base/hash.h"

#include <fmt/core.h>
#include <xxhash.h>

#include "base/file.h"

namespace stagecoach {
namespace {

XXH3_state_t* as_state(void* state) { return static_cast<XXH3_state_t*>(state); }

}  // namespace

std::uint64_t hash_bytes(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string to_hex(std::uint64_t hash) { return fmt::format("{:016x}", hash); }

Hasher::Hasher() : state_(XXH3_createState(), [](void* state) { XXH3_freeState(as_state(state)); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(as_state(state_.get()));
}

void Hasher::add(std::span<const std::byte> bytes) {
  XXH3_64bits_update(as_state(state_.get()), bytes.data(), bytes.size());
}

std::uint64_t Hasher::value() const { return XXH3_64bits_digest(as_state(state_.get())); }

std::string file_checksum(const fs::path& path) {
  Hasher hasher;
  for_each_piece_of(path, [&](std::span<const std::byte> piece) { hasher.add(piece); });
  return to_hex(hasher.value());
}

}  // namespace stagecoach
