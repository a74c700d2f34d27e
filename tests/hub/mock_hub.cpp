#include "hub/mock_hub.h"

#include "base/hash.h"

namespace stagecoach::test {
namespace {

Reply not_found(const std::string& code) { return {.status = 404, .headers = {{"X-Error-Code", code}}}; }

Reply serve(const std::string& contents, size_t offset) {
  if (offset == 0) return {.body = contents};
  const std::string range = fmt::format("bytes {}-{}/{}", offset, contents.size() - 1, contents.size());
  return {.status = 206, .headers = {{"Content-Range", range}}, .body = contents.substr(offset)};
}

/// 100,000 bytes in which no stretch repeats, so that a misplaced piece shows.
std::string make_weights() {
  std::string bytes;
  for (int i = 0; i < 20'000; ++i) bytes += fmt::format("{:05}", i);
  return bytes;
}

}  // namespace

MockHub::MockHub()
    : files{{"config.json", R"({"model_type": "gpt2"})"},
            {"tokenizer.json", R"({"model": {}})"},
            {"chat_template.jinja", "{{ messages }}"},
            {kWeights, make_weights()}},
      storage([this](const Request& request) {
        Reply reply = answer_from_storage(request);
        if (storage_fault) storage_fault(request, reply);
        return reply;
      }),
      hub([this](const Request& request) {
        Reply reply = answer(request);
        if (hub_fault) hub_fault(request, reply);
        return reply;
      }) {
  settings.endpoint = hub.origin();
  settings.cache = scratch / "cache";
  settings.retry_seconds = 0.001;
}

Reply MockHub::answer(const Request& request) const {
  constexpr std::string_view kRoute = "/acme/tiny/resolve/";
  const size_t route = request.target.find(kRoute);
  if (route == std::string::npos) return {.status = 401, .headers = {{"X-Error-Code", "RepoNotFound"}}};
  const auto parts = split(std::string_view(request.target).substr(route + kRoute.size()), '/');
  const std::string_view revision = parts.at(0);
  const std::string name = join({parts.begin() + 1, parts.end()}, "/");
  if (revision != "main" && revision != "refs%2Fpr%2F3" && revision != commit) return not_found("RevisionNotFound");

  Reply reply = not_found("EntryNotFound");
  if (files.contains(name) && name.ends_with(".safetensors")) {
    reply = {.status = 302,
             .headers = {{"Location", storage.origin() + "/" + name},
                         {"X-Linked-Etag", '"' + etag(name) + '"'},
                         {"X-Linked-Size", std::to_string(files.at(name).size())}}};
  } else if (files.contains(name)) {
    reply = serve(files.at(name), request.offset);
    reply.headers["ETag"] = "W/\"" + etag(name) + '"';
  }
  reply.headers["X-Repo-Commit"] = commit;
  return reply;
}

Reply MockHub::answer_from_storage(const Request& request) const {
  if (request.method != "GET") return {.status = 403};
  return serve(files.at(request.target.substr(1)), request.offset);
}

fs::path MockHub::fetch(HubFiles wanted, std::string_view id) {
  return fetch_model(id, wanted, settings, [this](std::string_view line) { lines.emplace_back(line); });
}

void MockHub::shard(const std::vector<std::string>& names) {
  files.erase(kWeights);
  std::vector<std::string> entries;
  for (const std::string& name : names) {
    entries.push_back(fmt::format(R"("tensor{}": "{}")", entries.size(), name));
    files[name] = "the tensors of " + name;
  }
  files[kIndex] = R"({"weight_map": {)" + join(entries, ", ") + "}}";
}

std::string MockHub::etag(const std::string& name) const { return to_hex(hash_text(files.at(name))); }

fs::path MockHub::leave_draft(std::string_view contents) const {
  return scratch.write(blob(kWeights).lexically_relative(scratch.path()).string() + ".incomplete", contents);
}

std::vector<size_t> MockHub::storage_offsets() {
  std::vector<size_t> offsets;
  for (const Request& request : storage.take_requests()) offsets.push_back(request.offset);
  return offsets;
}

MockHub::Files files_in(const fs::path& folder) {
  MockHub::Files found;
  for (const fs::path& file : fs::directory_iterator(folder)) found[file.filename()] = read_bytes(file, kMiB);
  return found;
}

}  // namespace stagecoach::test
