#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "hub/model_id.h"

namespace stagecoach::hub {

/// One model's part of the cache, laid out as `huggingface_hub` does it:
///
///   .locks/models--OWNER--NAME/ETAG.lock
///   models--OWNER--NAME/
///     blobs/ETAG               whole files; one on its way is ETAG.incomplete
///     snapshots/COMMIT/FILE    a link to ../../blobs/ETAG
///     .no_exist/COMMIT/FILE    empty: the commit has no such file
///     refs/REVISION            the commit, with no line end
class Cache {
 public:
  Cache(const fs::path& root, const ModelId& id);

  fs::path snapshot(std::string_view commit) const { return folder_ / "snapshots" / commit; }
  fs::path blob(std::string_view etag) const { return folder_ / "blobs" / etag; }
  fs::path lock(std::string_view etag) const { return locks_ / (std::string(etag) + ".lock"); }

  /// The commit that the id's revision last stood for.
  std::optional<std::string> commit() const;
  void set_commit(std::string_view commit);

  bool has(std::string_view commit, std::string_view name) const;
  bool known_absent(std::string_view commit, std::string_view name) const;
  void mark_absent(std::string_view commit, std::string_view name);

  /// Makes a whole blob appear in a snapshot. The caller holds the blob's lock.
  void link(std::string_view commit, std::string_view name, std::string_view etag);

  /// Makes the folders that a download needs, or throws an `InputError`.
  void prepare_to_write();

 private:
  fs::path absence_mark(std::string_view commit, std::string_view name) const {
    return folder_ / ".no_exist" / commit / name;
  }

  fs::path folder_;
  fs::path locks_;
  std::string revision_;
};

}  // namespace stagecoach::hub
