#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "hub/clean_environment.h"
#include "hub/hub.h"
#include "hub/loopback.h"
#include "support/scratch.h"

namespace stagecoach::test {

inline constexpr const char* kWeights = "model.safetensors";
inline constexpr const char* kIndex = "model.safetensors.index.json";

/// A hub with one model, acme/tiny, and an empty cache to fetch it into. Like the real one, it serves small
/// files itself and redirects to a second host for weights.
struct MockHub {
  using Files = std::map<std::string, std::string>;
  /// Changes a reply before it is sent.
  using Fault = std::function<void(const Request&, Reply&)>;

  MockHub();

  Reply answer(const Request& request) const;
  Reply answer_from_storage(const Request& request) const;

  fs::path fetch(HubFiles wanted = HubFiles::kAll, std::string_view id = "acme/tiny");
  template <typename E = InputError>
  std::string failure(HubFiles wanted = HubFiles::kAll, std::string_view id = "acme/tiny") {
    return message_of<E>([&] { fetch(wanted, id); });
  }

  /// Replaces the single weights file with an index of these shards.
  void shard(const std::vector<std::string>& names);

  fs::path folder() const { return settings.cache / "models--acme--tiny"; }
  fs::path snapshot() const { return folder() / "snapshots" / commit; }
  std::string etag(const std::string& name) const;
  fs::path blob(const std::string& name) const { return folder() / "blobs" / etag(name); }
  /// Leaves what a killed download of the weights would.
  fs::path leave_draft(std::string_view contents) const;
  /// Where each download from storage started, since the last call.
  std::vector<size_t> storage_offsets();

  CleanEnvironment variables;
  Scratch scratch;
  std::string commit = std::string(40, 'a');
  Files files;
  Fault hub_fault;
  Fault storage_fault;
  LoopbackServer storage;
  LoopbackServer hub;
  HubSettings settings;
  std::vector<std::string> lines;
};

/// Every file in a folder, through any links.
MockHub::Files files_in(const fs::path& folder);

}  // namespace stagecoach::test
