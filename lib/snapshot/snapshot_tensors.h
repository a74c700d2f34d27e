#pragma once

#include "formats/safetensors.h"
#include "optim/optimizer.h"
#include "snapshot/manifest.h"

namespace stagecoach {

/// Writes and syncs a safetensors file of this replica's share of the layers' trained weights and optimizer state. It
/// calls `copied` once they may change again. Returns a line for each tensor: its name, a space, and its checksum.
std::string write_snapshot_part(const fs::path& path, std::span<Layer* const> layers, const Optimizer& optimizer,
                                FunctionRef<void()> copied);

/// Reads tensors by name from whichever parts hold them.
class SnapshotTensors {
 public:
  SnapshotTensors(fs::path snapshot, const Manifest& manifest) : snapshot_(std::move(snapshot)), manifest_(manifest) {}

  // These throw `DamagedSnapshot`.

  /// Fills the layer's trained weights.
  void load_weights(Layer& layer);
  /// Fills this replica's shard of the optimizer's state for the layer.
  void load_state(const Layer& layer, Optimizer& optimizer);
  /// Checks what `load_weights` leaves unread.
  void check_state();

 private:
  /// The words `wanted`, of a tensor that has `words`.
  void read(const std::string& name, size_t words, Range wanted, std::span<std::byte> into);
  const StoredTensor& find(const std::string& name);
  /// As `read`, from one stored tensor that has the words `held`.
  void read_slice(const std::string& name, Range held, Range wanted, std::span<std::byte> into);

  fs::path snapshot_;
  const Manifest& manifest_;
  std::map<std::string, SafetensorsFile> parts_;
};

}  // namespace stagecoach
