#include "hub/remote.h"

#include <algorithm>
#include <limits>

#include "base/strings.h"
#include "base/units.h"
#include "hub/backoff.h"
#include "hub/file_names.h"
#include "hub/refusal.h"
#include "hub/url.h"

namespace stagecoach::hub {
namespace {

constexpr int kMostRedirects = 10;

/// The hub puts these on its redirect. The storage behind it has an ETag too, but not the one that names blobs.
constexpr std::string_view kHubHeaders[] = {"x-repo-commit", "x-linked-etag", "x-linked-size"};

std::string_view linked_or(const Response& response, std::string_view linked, std::string_view plain) {
  return response.header(response.header(linked).empty() ? plain : linked);
}

std::string_view unquote_etag(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  if (etag.starts_with('"')) etag.remove_prefix(1);
  if (etag.ends_with('"')) etag.remove_suffix(1);
  return etag;
}

/// Mirrors send a bare 404, without the hub's error code.
bool says_no_such_file(const Response& response) {
  const std::string_view code = response.header("x-error-code");
  return response.status == 404 && (code.empty() || code == "EntryNotFound");
}

/// Every answer of the hub's has a header such as `RateLimit: "resolvers";r=0;t=55`: the requests left, and the
/// seconds until there are more.
double asked_seconds(const Response& response) {
  constexpr double kDay = 24 * 3600;
  double seconds = parse_number(response.header("retry-after")).value_or(0);
  for (const std::string_view limit : split(response.header("ratelimit"), ',')) {
    std::map<std::string_view, double> fields;
    for (const std::string_view field : split(limit, ';')) {
      const auto sides = split(field, '=');
      if (sides.size() == 2) fields[trim(sides[0])] = parse_number(trim(sides[1])).value_or(0);
    }
    // The seconds are rounded down.
    if (response.status == 429 && fields.contains("t") && fields["r"] == 0) {
      seconds = std::max(seconds, fields["t"] + 1);
    }
  }
  return std::clamp(seconds, 0.0, kDay);
}

/// Where a response's body starts in the file. Checked before a byte is kept, so that a proxy's error
/// page never becomes the start of a file that a later attempt completes.
size_t body_start(const Response& response, size_t offset, size_t size) {
  if (response.status == 206) {
    const std::string_view range = response.header("content-range");
    if (range.starts_with(fmt::format("bytes {}-", offset)) && range.ends_with(fmt::format("/{}", size))) return offset;
    throw TransientError("the server sent another range than was asked for");
  }
  const size_t length = parse_count(response.header("content-length")).value_or(size);
  if (length != size) throw TransientError(fmt::format("the server offers {} bytes instead of {}", length, size));
  return 0;
}

}  // namespace

Remote::Remote(ModelId id, const HubSettings& settings, ProgressLog& progress)
    : id_(std::move(id)),
      settings_(settings),
      origin_(origin_of(settings.endpoint)),
      http_(settings),
      progress_(progress) {}

std::string Remote::resolve(const std::string& revision, bool patient) {
  Response response = inquire(url_of(revision, kConfigFile), settings_.contact_seconds, patient);
  if (const std::string_view cause = response.header("x-error-code");
      response.status == 404 && (cause.empty() || cause == "EntryNotFound")) {
    Response of_adapter = inquire(url_of(revision, kAdapterConfigFile), settings_.contact_seconds, patient);
    if (of_adapter.status != 404) response = std::move(of_adapter);
  }
  if (response.status == 404) fail(response);
  std::string commit = commit_in(response);
  if (is_commit(revision) && commit != revision) fail_as_no_hub("another commit than was asked for");
  return commit;
}

std::variant<RemoteFile, Remote::Absence> Remote::find(const std::string& commit, std::string_view name) {
  const Response response = inquire(url_of(commit, name), std::numeric_limits<double>::infinity(), true);
  if (response.status == 404) {
    return response.header("x-error-code").empty() ? Absence::kUnconfirmed : Absence::kCertain;
  }
  if (commit_in(response) != commit) fail_as_no_hub("another commit than was asked for");
  const std::string_view etag = unquote_etag(linked_or(response, "x-linked-etag", "etag"));
  // With a dot, it could name another blob's unfinished download.
  if (!is_identifier(etag) || etag.find('.') != std::string_view::npos) {
    fail_as_no_hub(fmt::format("no valid ETag for {}", name));
  }
  const auto size = parse_count(linked_or(response, "x-linked-size", "content-length"));
  if (!size) fail_as_no_hub(fmt::format("no size for {}", name));
  return RemoteFile{std::string(name), commit, std::string(etag), *size};
}

void Remote::read(const RemoteFile& file, size_t offset, FunctionRef<void(size_t, std::string_view)> sink) {
  std::optional<size_t> at;
  const BodySink receive = [&](const Response& response, std::string_view piece) {
    const size_t start = at ? *at : body_start(response, offset, file.size);
    sink(start, piece);
    at = start + piece.size();
  };
  // Each attempt starts at the hub, because the storage address that it redirects to expires.
  const std::string url = url_of(file.commit, file.name);
  Response response = get(url, offset, receive);
  if (response.status == 416) {
    offset = 0;
    response = get(url, offset, receive);
  }
  if (response.status == 404) throw TransientError("HTTP status 404");
  if (!response.ok()) fail(response);
}

std::string Remote::url_of(std::string_view revision, std::string_view name) const {
  std::string url = fmt::format("{}/{}/resolve/{}", settings_.endpoint, id_.repository(), escape_segment(revision));
  for (const std::string_view segment : split(name, '/')) url += "/" + escape_segment(segment);
  return url;
}

Response Remote::inquire(const std::string& url, double seconds, bool patient) {
  Stopwatch clock;
  bool answered = false;
  for (Backoff backoff(settings_.retry_seconds, progress_);;) {
    try {
      Response response = head(url, std::min(settings_.stall_seconds, seconds - clock.seconds()));
      answered = true;
      if (!response.ok() && !says_no_such_file(response)) fail(response);
      return response;
    } catch (const TransientError& error) {
      // A hub that asks for a wait is there, so that wait does not count against it.
      const bool asked = patient && error.retry_after_seconds > 0;
      if (backoff.pause(error, asked ? kLongestAskedSeconds : seconds - clock.seconds())) {
        if (asked) clock = {};
        continue;
      }
      if (answered) {
        throw NetworkError("{} does not serve {} now ({}). Try again later.", origin_, id_.text(), error.what());
      }
      throw UnreachableError(
          "cannot reach {} for {} ({}). Check the network and HTTPS_PROXY, or run `stagecoach download --model {}` on "
          "a host that is online and shares {}. {}",
          origin_, id_.text(), error.what(), id_.text(), settings_.cache.string(), folder_hint(id_));
    }
  }
}

Response Remote::head(std::string url, double timeout_seconds) {
  const Stopwatch clock;
  Response facts{.status = 200, .headers = {}, .redirect = {}};
  for (int hop = 0; hop <= kMostRedirects; ++hop) {
    Response response = http_.head(url, timeout_seconds - clock.seconds());
    for (const std::string_view name : kHubHeaders) {
      if (!response.header(name).empty()) facts.headers.emplace(name, response.header(name));
    }
    if (response.redirect.empty()) {
      for (const auto& [name, value] : facts.headers) response.headers[name] = value;
      return response;
    }
    // An address that is signed for GET may refuse HEAD, and there is nothing left to learn from it.
    if (facts.headers.size() == std::size(kHubHeaders)) return facts;
    url = response.redirect;
  }
  fail_as_no_hub("endless redirects");
}

Response Remote::get(std::string url, size_t offset, const BodySink& sink) {
  for (int hop = 0; hop <= kMostRedirects; ++hop) {
    Response response = http_.get(url, offset, sink);
    if (response.redirect.empty()) return response;
    url = response.redirect;
  }
  fail_as_no_hub("endless redirects");
}

std::string Remote::commit_in(const Response& response) const {
  const std::string_view commit = response.header("x-repo-commit");
  if (!is_commit(commit)) fail_as_no_hub("no valid commit hash");
  return std::string(commit);
}

void Remote::fail(const Response& response) const {
  if (response.status >= 500 || response.status == 408 || response.status == 429) {
    const double wait = asked_seconds(response);
    throw TransientError(fmt::format("HTTP status {}{}", response.status,
                                     wait > 0 ? ", and it asks for a wait of " + format_duration(wait) : ""),
                         wait);
  }
  if (const auto refusal = explain_refusal(response, id_, settings_)) throw InputError("{}", *refusal);
  fail_as_no_hub(fmt::format("HTTP status {}", response.status));
}

void Remote::fail_as_no_hub(std::string_view problem) const {
  throw NetworkError("{} does not answer like a model hub: it sent {}. Check HF_ENDPOINT and the proxy variables.",
                     origin_, problem);
}

}  // namespace stagecoach::hub
