#pragma once

#include "model/files/safetensors.h"
#include "train/saving/manifest.h"

namespace stagecoach {

/// Writes and syncs a safetensors file of this replica's share of these parameters' weights and moments. It calls
/// `copied` once they may change again. Returns a line for each tensor: its name, a space, and its checksum.
std::string write_snapshot_part(const fs::path& path, std::span<const Parameter* const> parameters,
                                FunctionRef<void()> copied);

/// Reads tensors by name from whichever parts hold them.
class SnapshotTensors {
 public:
  SnapshotTensors(fs::path snapshot, const Manifest& manifest) : snapshot_(std::move(snapshot)), manifest_(manifest) {}

  /// Fills the layer's trainable weights, and this replica's share of their moments. Throws `DamagedSnapshot`.
  void load(Layer& layer);

 private:
  /// The words `wanted`, of a tensor that has `words`.
  void read(const std::string& name, size_t words, Range wanted, std::span<std::byte> into);
  /// The same, from one stored tensor that has the words `held`.
  void read_slice(const std::string& name, Range held, Range wanted, std::span<std::byte> into);

  fs::path snapshot_;
  const Manifest& manifest_;
  std::map<std::string, SafetensorsFile> parts_;
};

}  // namespace stagecoach
