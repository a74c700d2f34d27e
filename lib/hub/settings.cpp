#include "hub/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <initializer_list>

#include "base/bundle.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "base/units.h"

namespace stagecoach {
namespace {

constexpr size_t kMostTokenFileBytes = 64 * kKiB;
constexpr double kLongestStallSeconds = 3600;

std::optional<std::string> first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (auto value = environment(name)) return value;
  }
  return std::nullopt;
}

/// Batch systems often start a job without $HOME.
fs::path home_folder() {
  if (const auto home = environment("HOME")) return *home;
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : ".";
}

/// Expands `~`, which a shell leaves alone inside quotes.
fs::path path_from(std::initializer_list<const char*> names, const fs::path& otherwise) {
  const auto value = first_set(names);
  if (!value) return otherwise;
  if (*value == "~" || value->starts_with("~/")) return home_folder().string() + value->substr(1);
  return *value;
}

std::string find_token(const fs::path& hub_home) {
  if (const auto token = first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) return std::string(trim(*token));
  // In a shared HF_HOME the file may be another user's, and public models need no token.
  const fs::path file = path_from({"HF_TOKEN_PATH"}, hub_home / "token");
  return access(file.c_str(), R_OK) == 0 ? std::string(trim(read_text(file, kMostTokenFileBytes))) : "";
}

/// A libcurl of the system's knows its place. The bundle has Mozilla's list, for a system that has none.
fs::path default_certificates() {
  const std::optional<fs::path> bundle = bundle_folder();
  if (!bundle) return {};
  // Red Hat's two, Debian's and Arch's, and SUSE's.
  for (const char* file : {"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (access(file, R_OK) == 0) return file;
  }
  return *bundle / "ssl/cacert.pem";
}

bool is_true(std::string_view text) {
  const std::string word = lower_case(text);
  return word == "1" || word == "on" || word == "yes" || word == "true";
}

}  // namespace

HubSettings HubSettings::from_environment() {
  HubSettings settings;
  const fs::path user_cache = path_from({"XDG_CACHE_HOME"}, home_folder() / ".cache");
  const fs::path hub_home = path_from({"HF_HOME"}, user_cache / "huggingface");
  settings.cache = path_from({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home / "hub");
  settings.token = find_token(hub_home);
  settings.endpoint = environment("HF_ENDPOINT").value_or(settings.endpoint);
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  settings.certificate_file =
      path_from({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}, default_certificates());
  settings.certificate_folder = path_from({"SSL_CERT_DIR"}, {});
  settings.offline = is_true(first_set({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}).value_or(""));
  if (const auto seconds = parse_number(environment("HF_HUB_DOWNLOAD_TIMEOUT").value_or(""))) {
    settings.stall_seconds = std::clamp(*seconds, 1.0, kLongestStallSeconds);
  }
  return settings;
}

}  // namespace stagecoach
