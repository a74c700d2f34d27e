#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "hub/settings.h"

namespace stagecoach::hub {

/// The hub could not be reached, or did not deliver.
class NetworkError : public Error {
 public:
  using Error::Error;
};

/// No attempt got any answer.
class UnreachableError : public NetworkError {
 public:
  using NetworkError::NetworkError;
};

/// A failure that another attempt may cure. The message is the bare cause.
class TransientError : public NetworkError {
 public:
  explicit TransientError(std::string_view cause, double retry_after = 0)
      : NetworkError("{}", cause), retry_after_seconds(retry_after) {}

  double retry_after_seconds;
};

struct Response {
  long status = 0;
  /// By name in lower case.
  std::map<std::string, std::string, std::less<>> headers;
  /// Absolute, and empty unless this is a redirect.
  std::string redirect;

  bool ok() const { return status == 200 || status == 206; }
  /// Empty if absent.
  std::string_view header(std::string_view name) const;
};

/// Takes the body of a successful response, a piece at a time. It may throw, which ends the transfer.
using BodySink = std::function<void(const Response&, std::string_view piece)>;

/// Single requests over kept connections. It follows no redirect itself, so that each hop is checked
/// here: the token goes only to the endpoint's own scheme, host and port.
class HttpClient {
 public:
  explicit HttpClient(HubSettings settings);

  Response head(const std::string& url, double timeout_seconds);
  /// Asks for the bytes from `offset` on. The server may send them all instead.
  Response get(const std::string& url, size_t offset, const BodySink& sink);

 private:
  /// Clears the last request's options, and sets those that all requests share.
  void prepare(const std::string& url);
  Response perform(const std::string& url, const BodySink& sink);

  HubSettings settings_;
  std::unique_ptr<void, void (*)(void*)> handle_;
};

}  // namespace stagecoach::hub
