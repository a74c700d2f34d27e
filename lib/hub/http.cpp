#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <cmath>
#include <exception>

#include "base/strings.h"
#include "hub/url.h"

namespace stagecoach::hub {
namespace {

constexpr long kReceiveBufferBytes = 256 * kKiB;

struct Transfer {
  CURL* handle;
  const BodySink& sink;
  Response response{};
  /// An exception must not unwind through libcurl, so it waits here.
  std::exception_ptr failure{};
};

size_t on_header(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  const std::string_view line(data, size);
  if (line.starts_with("HTTP/")) {
    // A proxy's or an interim answer may have come first.
    transfer.response.headers.clear();
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    transfer.response.headers[lower_case(line.substr(0, colon))] = trim(line.substr(colon + 1));
  }
  return size;
}

size_t on_body(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  curl_easy_getinfo(transfer.handle, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  try {
    if (transfer.response.ok()) transfer.sink(transfer.response, {data, size});
    return size;
  } catch (...) {
    transfer.failure = std::current_exception();
    return 0;
  }
}

CURL* open_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* handle = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (handle == nullptr) throw Error("cannot start libcurl.");
  return handle;
}

/// Names the origin alone: the rest of a redirect's address is a signed grant of access.
[[noreturn]] void fail(CURLcode code, std::string_view url) {
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    throw NetworkError("cannot verify the certificate of {} ({}). Set SSL_CERT_FILE to your site's certificates.",
                       origin_of(url), curl_easy_strerror(code));
  }
  throw TransientError(curl_easy_strerror(code));
}

void check_redirect(std::string_view from, std::string_view to) {
  const std::string target = origin_of(to);
  if (target.starts_with("https:") || (!target.empty() && origin_of(from).starts_with("http:"))) return;
  throw Error("{} redirects to an address that is not https. Check HF_ENDPOINT.", origin_of(from));
}

/// libcurl takes 0 for no limit.
long milliseconds(double seconds) { return std::max(1L, std::lround(seconds * 1000)); }

}  // namespace

std::string_view Response::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

HttpClient::HttpClient(HubSettings settings)
    : settings_(std::move(settings)), handle_(open_handle(), [](void* handle) { curl_easy_cleanup(handle); }) {
  if (origin_of(settings_.endpoint).empty()) {
    throw InputError("HF_ENDPOINT is not a web address. Set it to one such as https://huggingface.co.");
  }
  if (std::ranges::any_of(settings_.token, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    throw InputError("the hub token holds a space or a character that no token has. Check HF_TOKEN or the token file.");
  }
}

Response HttpClient::head(const std::string& url, double timeout_seconds) {
  prepare(url);
  curl_easy_setopt(handle_.get(), CURLOPT_NOBODY, 1L);
  curl_easy_setopt(handle_.get(), CURLOPT_TIMEOUT_MS, milliseconds(timeout_seconds));
  return perform(url, [](const Response&, std::string_view) {});
}

Response HttpClient::get(const std::string& url, size_t offset, const BodySink& sink) {
  prepare(url);
  if (offset > 0) curl_easy_setopt(handle_.get(), CURLOPT_RANGE, fmt::format("{}-", offset).c_str());
  curl_easy_setopt(handle_.get(), CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
  curl_easy_setopt(handle_.get(), CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(handle_.get(), CURLOPT_LOW_SPEED_TIME, std::lround(std::ceil(settings_.stall_seconds)));
  return perform(url, sink);
}

void HttpClient::prepare(const std::string& url) {
  CURL* handle = handle_.get();
  curl_easy_reset(handle);
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "stagecoach");
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, milliseconds(settings_.contact_seconds));
#if LIBCURL_VERSION_NUM >= 0x075700
  // Otherwise a timeout still waits for a silent name server.
  curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
#endif
  const fs::path& file = settings_.certificate_file;
  const fs::path& folder = settings_.certificate_folder;
  if (!file.empty()) curl_easy_setopt(handle, CURLOPT_CAINFO, file.c_str());
  if (!folder.empty()) curl_easy_setopt(handle, CURLOPT_CAPATH, folder.c_str());
  // libcurl reads every other proxy variable itself.
  const auto proxy = environment("HTTP_PROXY");
  if (proxy && !environment("http_proxy") && origin_of(url).starts_with("http:")) {
    curl_easy_setopt(handle, CURLOPT_PROXY, proxy->c_str());
  }
}

Response HttpClient::perform(const std::string& url, const BodySink& sink) {
  CURL* handle = handle_.get();
  // Sizes and ranges count the file's own bytes, so nothing may be compressed on the way.
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Accept-Encoding: identity"), curl_slist_free_all);
  if (!settings_.token.empty() && origin_of(url) == origin_of(settings_.endpoint)) {
    curl_slist_append(headers.get(), ("Authorization: Bearer " + settings_.token).c_str());
  }
  Transfer transfer{handle, sink};
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);

  const CURLcode code = curl_easy_perform(handle);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) fail(code, url);

  const char* redirect = nullptr;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  curl_easy_getinfo(handle, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) {
    check_redirect(url, redirect);
    transfer.response.redirect = redirect;
  }
  return std::move(transfer.response);
}

}  // namespace stagecoach::hub
