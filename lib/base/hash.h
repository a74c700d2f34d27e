#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace stagecoach {

/// XXH3, 64 bits: finds damage and tells contents apart. It is no defence against a forger.
std::uint64_t hash_bytes(std::span<const std::byte> bytes);
inline std::uint64_t hash_text(std::string_view text) { return hash_bytes(std::as_bytes(std::span(text))); }

/// Sixteen hexadecimal digits.
std::string to_hex(std::uint64_t hash);

/// `hash_bytes` of everything added, however it is cut into pieces.
class Hasher {
 public:
  Hasher();
  void add(std::span<const std::byte> bytes);
  std::uint64_t value() const;

 private:
  std::unique_ptr<void, void (*)(void*)> state_;
};

/// Of all its bytes, as `to_hex` writes it.
std::string file_checksum(const std::filesystem::path& path);

}  // namespace stagecoach
