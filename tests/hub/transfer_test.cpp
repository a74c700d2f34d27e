#include <doctest/doctest.h>

#include <utility>

#include "hub/http.h"
#include "hub/mock_hub.h"

namespace stagecoach::test {

using Offsets = std::vector<size_t>;

TEST_CASE_FIXTURE(MockHub, "cut transfers resume for as long as each adds something") {
  storage_fault = [](const Request&, Reply& reply) { reply.cut_after = 15'000; };
  CHECK(files_in(fetch()) == files);
  CHECK(storage_offsets() == Offsets{0, 15'000, 30'000, 45'000, 60'000, 75'000, 90'000});
}

TEST_CASE_FIXTURE(MockHub, "a download that fails is not in the snapshot, and the next run resumes it") {
  storage_fault = [](const Request& request, Reply& reply) { reply.cut_after = request.offset == 0 ? 40'000 : 0; };
  CHECK(contains(failure<Error>(), "Run again to resume from 39.1 KiB of 97.7 KiB"));
  CHECK_FALSE(fs::exists(snapshot() / kWeights));
  CHECK_FALSE(fs::exists(blob(kWeights)));
  storage_fault = {};
  storage.take_requests();
  CHECK(files_in(fetch()) == files);
  CHECK(storage_offsets() == Offsets{40'000});
}

TEST_CASE_FIXTURE(MockHub, "a download starts afresh where it cannot resume") {
  leave_draft("stale");
  SUBCASE("the server ignores ranges") {
    storage_fault = [&](const Request&, Reply& reply) { reply = {.body = files[kWeights]}; };
  }
  SUBCASE("the server refuses the range") {
    storage_fault = [](const Request& request, Reply& reply) {
      if (request.offset > 0) reply = {.status = 416};
    };
  }
  SUBCASE("the draft is too long") { leave_draft(files[kWeights] + "x"); }
  CHECK(files_in(fetch()) == files);
}

TEST_CASE_FIXTURE(MockHub, "a wrong body never becomes the file") {
  Reply wrong;
  std::string cause;
  SUBCASE("an error page") {
    wrong = {.body = "<html>Sign in</html>"};
    cause = "offers 20 bytes instead of 100000";
  }
  SUBCASE("too short, with no length") {
    wrong = {.body = files[kWeights].substr(0, 500), .chunked = true};
    cause = "stopped early";
  }
  SUBCASE("too long, with no length") {
    wrong = {.body = files[kWeights] + "x", .chunked = true};
    cause = "more than the file's 100000 bytes";
  }
  SUBCASE("another range") {
    wrong = {.status = 206, .headers = {{"Content-Range", "bytes 7-9/100000"}}, .body = "abc"};
    cause = "another range";
  }
  storage_fault = [&](const Request&, Reply& reply) { reply = wrong; };
  CHECK(contains(failure<Error>(), cause));
  CHECK_FALSE(fs::exists(blob(kWeights)));
  storage_fault = {};
  CHECK(files_in(fetch()) == files);
}

TEST_CASE_FIXTURE(MockHub, "an error page of no stated length does not become the start of the file") {
  bool first = true;
  storage_fault = [&](const Request&, Reply& reply) {
    if (std::exchange(first, false)) reply = {.body = "<html>Sign in</html>", .chunked = true};
  };
  CHECK(files_in(fetch()) == files);
}

TEST_CASE_FIXTURE(MockHub, "a second writer, where locks do not hold, spoils no file") {
  const fs::path draft = leave_draft(files[kWeights].substr(0, 100));
  storage_fault = [&](const Request&, Reply&) { File::open_to_append(draft).append("another node's piece"); };
  CHECK(contains(failure<Error>(), "locks do not hold"));
  storage_fault = {};
  CHECK(files_in(fetch()) == files);
}

TEST_CASE_FIXTURE(MockHub, "a busy hub is asked again") {
  size_t count = 0;
  hub_fault = [&](const Request&, Reply& reply) {
    if (++count % 3 != 0) reply = {.status = count % 3 == 1 ? 503 : 429, .body = "busy"};
  };
  CHECK(files_in(fetch()) == files);
}

TEST_CASE_FIXTURE(MockHub, "a limit on requests is waited out, for longer than a silent hub is") {
  settings.contact_seconds = 0.9;
  std::optional<Stopwatch> limited;
  hub_fault = [&](const Request&, Reply& reply) {
    if (!limited) limited.emplace();
    if (limited->seconds() < 1) {
      reply = {.status = 429, .headers = {{"RateLimit", R"("api";r=7;t=9000, "resolvers";r=0;t=0)"}}};
    }
  };
  CHECK(files_in(fetch()) == files);
  CHECK(contains(lines.front(), "Waiting for the hub"));
}

TEST_CASE_FIXTURE(MockHub, "an outage is not blamed on the user") {
  Reply outage{.status = 503};
  size_t attempts = 5;
  SUBCASE("after five attempts") {}
  SUBCASE("at once if the hub asks for a long wait") {
    outage.headers["Retry-After"] = "3600";
    attempts = 1;
  }
  hub_fault = [&](const Request&, Reply& reply) { reply = outage; };
  CHECK_THROWS_AS(fetch(), hub::NetworkError);
  CHECK(hub.take_requests().size() == attempts);
}

TEST_CASE_FIXTURE(MockHub, "progress is whole lines, one to an interval") {
  SUBCASE("a long interval") {
    settings.progress_seconds = 3600;
    fetch();
    CHECK(lines.size() == 1);
  }
  SUBCASE("but a large file shows its start and its end") {
    settings.progress_seconds = 3600;
    files[kWeights].resize(8 * kMiB);
    fetch();
    CHECK(lines.size() == 3);
    CHECK(contains(lines.back(), "8.00 MiB of 8.00 MiB (100%)"));
  }
  SUBCASE("no interval") {
    settings.progress_seconds = 0;
    fetch();
    CHECK(lines.back().starts_with("Downloading acme/tiny/model.safetensors: 97.7 KiB of 97.7 KiB (100%)"));
  }
  for (const std::string& line : lines) CHECK(line.find_first_of("\r\n") == std::string::npos);
}

TEST_CASE_FIXTURE(MockHub, "a renamed model is followed, and cached under the name that was asked for") {
  hub_fault = [](const Request& request, Reply& reply) {
    constexpr std::string_view kOld = "/acme/old";
    if (!request.target.starts_with(kOld)) return;
    reply = {.status = 307, .headers = {{"Location", "/acme/tiny" + request.target.substr(kOld.size())}}};
  };
  const fs::path found = fetch(HubFiles::kAll, "acme/old");
  CHECK(found == settings.cache / "models--acme--old/snapshots" / commit);
  CHECK(files_in(found) == files);
}

TEST_CASE_FIXTURE(MockHub, "the proxy variables are honoured") {
  LoopbackServer proxy([&](const Request& request) { return answer(request); });
  bool proxied = true;
  SUBCASE("lower case") { CleanEnvironment::set("http_proxy", proxy.origin()); }
  SUBCASE("upper case") { CleanEnvironment::set("HTTP_PROXY", proxy.origin()); }
  SUBCASE("an exempt host") {
    CleanEnvironment::set("HTTP_PROXY", proxy.origin());
    CleanEnvironment::set("NO_PROXY", "127.0.0.1");
    proxied = false;
  }
  CHECK(fetch(HubFiles::kConfig) == snapshot());
  CHECK(hub.take_requests().empty() == proxied);
  CHECK(proxy.take_requests().empty() != proxied);
}

TEST_CASE_FIXTURE(MockHub, "https") {
  LoopbackServer secure([&](const Request& request) { return answer(request); }, scratch / "site.pem");
  settings.endpoint = secure.origin();
  SUBCASE("refuses an unknown certificate") {
    CHECK(contains(failure<Error>(), "Set SSL_CERT_FILE"));
    CHECK(secure.take_requests().empty());
  }
  SUBCASE("trusts the site's, and follows no redirect to plain http") {
    settings.certificate_file = scratch / "site.pem";
    CHECK(fetch(HubFiles::kConfig) == snapshot());
    CHECK(contains(failure<Error>(), "redirects to an address that is not https"));
    CHECK(storage.take_requests().empty());
  }
}

TEST_CASE_FIXTURE(MockHub, "a file must have the hash that the hub gives") {
  // Those of sha256sum, git hash-object and sha1sum.
  files[kWeights] = "abc";
  for (const std::string hash :
       {"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad", "f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f",
        "a9993e364706816aba3e25717850c26c9cd0d89d"}) {
    fs::remove_all(settings.cache);
    hub_fault = [&](const Request&, Reply& reply) {
      if (reply.headers.contains("X-Linked-Etag")) reply.headers["X-Linked-Etag"] = hash;
    };
    storage_fault = [](const Request&, Reply& reply) { reply.body = "abd"; };
    CHECK(contains(failure<Error>(), "does not have the hash"));
    CHECK_FALSE(fs::exists(snapshot() / kWeights));

    storage_fault = {};
    File::create(folder() / "blobs" / (hash + ".incomplete")).append("x");
    CHECK(files_in(fetch()) == files);

    File::create(folder() / "blobs" / hash).append("xyz");
    settings.refresh = true;
    CHECK(files_in(fetch()) == files);
    settings.refresh = false;
  }
}

TEST_CASE_FIXTURE(MockHub, "the templates for tools and of a processor are fetched too") {
  files["config.json"] = R"({"vision_config": {}})";
  const Files templates{{"additional_chat_templates/tool_use.jinja", "{{ tools }}"}, {"chat_template.json", "{}"}};
  files.insert(templates.begin(), templates.end());
  const fs::path model = fetch(HubFiles::kTokenizer);
  for (const auto& [name, text] : templates) CHECK(read_bytes(model / name, kKiB) == text);
}

}  // namespace stagecoach::test
