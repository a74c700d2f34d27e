#include <doctest/doctest.h>

#include "hub/clean_environment.h"
#include "hub/file_names.h"
#include "hub/hub.h"
#include "hub/url.h"
#include "support/scratch.h"

namespace stagecoach::test {
namespace {

struct EmptyHome : CleanEnvironment {
  EmptyHome() { set("HOME", home.path()); }

  static HubSettings with(const std::string& name, const std::string& value) {
    set(name, value);
    return HubSettings::from_environment();
  }

  Scratch home;
};

}  // namespace

TEST_CASE("hub ids") {
  for (const char* id : {"openai-community/gpt2", "Qwen/Qwen2.5-0.5B", "a/b@v1.0", "a/b@refs/pr/3"}) {
    CHECK_MESSAGE(is_hub_id(id), std::string(id));
  }
  for (const char* text :
       {"", "gpt2", "a/b/c", "/a/b", "./a", "../a", "a/", "a/b c", "a--b/c", "~/a", "a/b@", "a/b@../c"}) {
    CHECK_MESSAGE(!is_hub_id(text), std::string(text));
  }
}

TEST_CASE("an address's origin has no password or path, and a segment is escaped") {
  CHECK(hub::origin_of("HTTPS://me:secret@Mirror.Example:8443/hub?a=b@c") == "https://mirror.example:8443");
  CHECK(hub::origin_of("http://[::1]/a") == "http://[::1]");
  for (const char* other : {"", "mirror.example", "ftp://mirror.example", "file:///a", "https://"}) {
    CHECK_MESSAGE(hub::origin_of(other).empty(), std::string(other));
  }
  CHECK(hub::escape_segment("refs/pr/3 é-._~") == "refs%2Fpr%2F3%20%C3%A9-._~");
}

TEST_CASE("plain file names") {
  for (const std::string_view name : companion_files()) CHECK(is_plain_file_name(name));
  CHECK(is_plain_file_name("modèle 1..safetensors"));
  for (const char* name : {"", ".", "..", "a/b", "/a", "a\\b", "a\nb"}) CHECK_FALSE(is_plain_file_name(name));
  CHECK_FALSE(is_plain_file_name(std::string_view("a\0b", 3)));
  CHECK_FALSE(is_plain_file_name(std::string(256, 'a')));
}

TEST_CASE_FIXTURE(EmptyHome, "each variable for the cache overrides those before it") {
  CHECK(with("HF_HOME", "").cache == home / ".cache/huggingface/hub");
  CHECK(with("XDG_CACHE_HOME", home / "xdg").cache == home / "xdg/huggingface/hub");
  CHECK(with("HF_HOME", "~/hf").cache == home / "hf/hub");
  CHECK(with("HUGGINGFACE_HUB_CACHE", home / "older").cache == home / "older");
  CHECK(with("HF_HUB_CACHE", home / "newer").cache == home / "newer");
}

TEST_CASE_FIXTURE(EmptyHome, "each source of the token overrides those before it") {
  CHECK(HubSettings::from_environment().token.empty());
  home.write("hf/token", "hf_saved\r\n");
  CHECK(with("HF_HOME", home / "hf").token == "hf_saved");
  CHECK(with("HF_TOKEN_PATH", home.write("other", "hf_other")).token == "hf_other");
  CHECK(with("HUGGING_FACE_HUB_TOKEN", "hf_older").token == "hf_older");
  CHECK(with("HF_TOKEN", " hf_set\n").token == "hf_set");
}

TEST_CASE_FIXTURE(EmptyHome, "the variables for the network") {
  CHECK(HubSettings::from_environment().endpoint == "https://huggingface.co");
  CHECK(with("HF_ENDPOINT", "https://mirror.example/hub/").endpoint == "https://mirror.example/hub");
  for (const char* word : {"1", "true", "ON", "Yes"}) CHECK(with("HF_HUB_OFFLINE", word).offline);
  for (const char* word : {"", "0", "false"}) CHECK_FALSE(with("HF_HUB_OFFLINE", word).offline);
  CHECK(with("HF_HUB_DOWNLOAD_TIMEOUT", "90").stall_seconds == 90);
  for (const char* name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    CHECK(with(name, home / name).certificate_file == home / name);
  }
  CHECK(with("SSL_CERT_DIR", home / "certs").certificate_folder == home / "certs");
}

}  // namespace stagecoach::test
