#include "hub/url.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <memory>

#include "base/strings.h"

namespace stagecoach::hub {
namespace {

/// Frees text that libcurl made.
std::string take_text(char* text) {
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return text != nullptr ? text : "";
}

}  // namespace

std::string escape_segment(std::string_view text) {
  return take_text(curl_easy_escape(nullptr, std::string(text).c_str(), 0));
}

// libcurl's own reading of an address decides where a request, and so the token, goes.
std::string origin_of(std::string_view url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, std::string(url).c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, 0);
    return lower_case(take_text(text));
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return "";
  const std::string port = part(CURLUPART_PORT);
  return fmt::format("{}://{}{}{}", scheme, part(CURLUPART_HOST), port.empty() ? "" : ":", port);
}

}  // namespace stagecoach::hub
