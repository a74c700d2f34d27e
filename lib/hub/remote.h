#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "base/function_ref.h"
#include "hub/http.h"
#include "hub/model_id.h"
#include "hub/progress.h"

namespace stagecoach::hub {

/// What the hub says of a file. `commit` and `etag` have been checked, and are safe as file names.
struct RemoteFile {
  std::string name;
  std::string commit;
  std::string etag;
  size_t size = 0;
};

/// One model's repository on the hub. A refusal is an `InputError` that gives the remedy.
class Remote {
 public:
  Remote(ModelId id, const HubSettings& settings, ProgressLog& progress);

  /// The commit that `revision` stands for. As the first request, it gives up within `contact_seconds`,
  /// but if `patient` it first waits for as long as the hub asks.
  std::string resolve(const std::string& revision, bool patient);

  /// A proxy may answer 404 for a file that is there, so only the hub's own word is certain.
  enum class Absence { kCertain, kUnconfirmed };
  std::variant<RemoteFile, Absence> find(const std::string& commit, std::string_view name);

  /// One attempt at the bytes from `offset` on. `sink` is told where in the file each piece belongs:
  /// the first is at `offset`, or at 0 if the server cannot resume.
  void read(const RemoteFile& file, size_t offset, FunctionRef<void(size_t at, std::string_view piece)> sink);

  /// "OWNER/NAME/FILE"
  std::string describe(const RemoteFile& file) const { return id_.repository() + "/" + file.name; }

 private:
  std::string url_of(std::string_view revision, std::string_view name) const;
  /// Retries for up to `seconds`. Returns a success, or the 404 of a file that may merely be absent.
  Response inquire(const std::string& url, double seconds, bool patient);
  Response head(std::string url, double timeout_seconds);
  Response get(std::string url, size_t offset, const BodySink& sink);
  std::string commit_in(const Response& response) const;

  [[noreturn]] void fail(const Response& response) const;
  [[noreturn]] void fail_as_no_hub(std::string_view problem) const;

  ModelId id_;
  HubSettings settings_;
  std::string origin_;
  HttpClient http_;
  ProgressLog& progress_;
};

}  // namespace stagecoach::hub
