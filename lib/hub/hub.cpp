#include "hub/hub.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "hub/download.h"
#include "hub/file_names.h"
#include "hub/refusal.h"

namespace stagecoach {
namespace hub {
namespace {

/// One call of `fetch_model`.
class Fetch {
 public:
  Fetch(ModelId id, HubFiles files, const HubSettings& settings, const HubProgress& progress)
      : id_(std::move(id)),
        files_(files),
        settings_(settings),
        cache_(settings.cache, id_),
        progress_(progress, settings.progress_seconds) {}

  fs::path run() {
    const std::optional<std::string> cached = cache_.commit();
    const bool usable = cached && has_essentials(*cached);
    if (usable && !settings_.refresh && unsettled_companions(*cached).empty()) return cache_.snapshot(*cached);
    if (settings_.offline) {
      if (!usable) fail_offline();
      return make_do_with(*cached, "offline mode is on");
    }

    Remote remote(id_, settings_, progress_);
    std::string commit;
    try {
      commit = remote.resolve(cached && !settings_.refresh ? *cached : id_.revision, !usable || settings_.refresh);
      cache_.prepare_to_write();
    } catch (const UnreachableError& error) {
      // On a node with no route out, the remedy is the user's: another name, or a download beforehand.
      if (!usable) throw InputError("{}", error.what());
      return make_do_with(*cached, "the hub cannot be reached");
    } catch (const NetworkError&) {
      if (!usable) throw;
      return make_do_with(*cached, "the hub gives no usable answer");
    } catch (const InputError&) {
      // Such as a gated model on a node without the token, or a group's read-only cache.
      if (settings_.refresh || !usable) throw;
      return make_do_with(*cached, "the hub refuses access or the cache is read-only");
    }
    download_commit(remote, commit);
    // Last, so that the revision's older copy stays in use until this one is whole.
    cache_.set_commit(commit);
    return cache_.snapshot(commit);
  }

 private:
  std::span<const std::string_view> companions() const {
    return files_ == HubFiles::kConfig ? std::span<const std::string_view>() : companion_files();
  }

  /// Those that the cached modules.json calls for.
  std::vector<std::string> module_files(const std::string& commit) const {
    if (files_ == HubFiles::kConfig) return {};
    return module_files_in(cache_.snapshot(commit), files_ == HubFiles::kAll);
  }

  /// A model trains on token files without a tokenizer, so `kAll` does not insist on one.
  bool has_essentials(const std::string& commit) const {
    const auto has = [&](std::string_view name) { return cache_.has(commit, name); };
    if (has(kAdapterConfigFile) && has(kAdapterWeightsFile) && !has(kWeightsFile) && !has(kIndexFile)) return true;
    if (!has(kConfigFile)) return false;
    if (files_ == HubFiles::kTokenizer) return has(kTokenizerFile) || cache_.known_absent(commit, kTokenizerFile);
    if (files_ == HubFiles::kConfig || has(kWeightsFile)) return true;
    return has(kIndexFile) && std::ranges::all_of(shards_in(cache_.snapshot(commit) / kIndexFile), has);
  }

  /// Those that are neither cached nor known to be absent.
  std::vector<std::string> unsettled_companions(const std::string& commit) const {
    std::vector<std::string> names(companions().begin(), companions().end());
    std::ranges::move(module_files(commit), std::back_inserter(names));
    std::erase_if(
        names, [&](const std::string& name) { return cache_.has(commit, name) || cache_.known_absent(commit, name); });
    return names;
  }

  fs::path make_do_with(const std::string& commit, std::string_view reason) {
    const std::vector<std::string> lacking = unsettled_companions(commit);
    progress_.announce(fmt::format("Using the cached copy of {}, because {}{}", id_.text(), reason,
                                   lacking.empty() ? "" : "; not checked for " + join(lacking, ", ")));
    return cache_.snapshot(commit);
  }

  /// The weights come last, so that a copy that has them is not short of a tokenizer.
  void download_commit(Remote& remote, const std::string& commit) {
    const bool has_config = obtain(remote, commit, kConfigFile);
    if (!has_config) require(remote, commit, kAdapterConfigFile);
    for (const std::string_view name : companions()) obtain(remote, commit, name);
    // An adapter's weights are small, and say which head and vocabulary the model has.
    if (!has_config) return require(remote, commit, kAdapterWeightsFile);
    if (files_ == HubFiles::kConfig) return;
    for (const std::string& name : module_files(commit)) obtain(remote, commit, name);
    // The only named template that is ever chosen.
    if (cache_.has(commit, kChatTemplateFile)) {
      obtain(remote, commit, fmt::format("{}/tool_use.jinja", kNamedTemplatesFolder));
    }
    if (read_bytes(cache_.snapshot(commit) / kConfigFile, kMostJsonFileBytes).find("\"vision_config\"") !=
        std::string::npos) {
      obtain(remote, commit, kProcessorTemplateFile);
      for (const std::string_view name : processor_files()) obtain(remote, commit, name);
    }
    if (files_ != HubFiles::kAll) return;
    if (obtain(remote, commit, kWeightsFile)) return;
    if (!obtain(remote, commit, kIndexFile)) {
      if (obtain(remote, commit, kAdapterConfigFile)) return require(remote, commit, kAdapterWeightsFile);
      throw InputError(
          "{} has no safetensors weights ({} or {}) at commit {}, and pickle files such as pytorch_model.bin are not "
          "read. Name a revision that has them, as {}@REVISION, or save the model to a folder with `save_pretrained` "
          "of `transformers`.{}",
          id_.text(), kWeightsFile, kIndexFile, commit, id_.repository(),
          doubt_of_absence(cache_.snapshot(commit) / kWeightsFile));
    }
    for (const std::string& shard : shards_in(cache_.snapshot(commit) / kIndexFile)) require(remote, commit, shard);
  }

  /// False if the commit has no such file.
  bool obtain(Remote& remote, const std::string& commit, std::string_view name) {
    if (!settings_.refresh && cache_.has(commit, name)) return true;
    if (!settings_.refresh && cache_.known_absent(commit, name)) return false;
    const auto answer = remote.find(commit, name);
    if (const auto* file = std::get_if<RemoteFile>(&answer)) {
      download(*file, remote, cache_, settings_, progress_);
      return true;
    }
    if (std::get<Remote::Absence>(answer) == Remote::Absence::kCertain) cache_.mark_absent(commit, name);
    return false;
  }

  void require(Remote& remote, const std::string& commit, std::string_view name) {
    if (obtain(remote, commit, name)) return;
    throw InputError("{} is incomplete on the hub: commit {} lacks {}. Name another revision, as {}@REVISION.{}",
                     id_.text(), commit, name, id_.repository(), doubt_of_absence(cache_.snapshot(commit) / name));
  }

  [[noreturn]] void fail_offline() const {
    throw InputError(
        "{0} is not in {1}, or not all of it, and HF_HUB_OFFLINE is set. Unset that, or run `stagecoach download "
        "--model {0}` on a host that is online and shares that folder. {2}",
        id_.text(), settings_.cache.string(), folder_hint(id_));
  }

  ModelId id_;
  HubFiles files_;
  const HubSettings& settings_;
  Cache cache_;
  ProgressLog progress_;
};

}  // namespace
}  // namespace hub

bool is_hub_id(std::string_view text) { return hub::ModelId::parse(text).has_value(); }

std::string doubt_of_absence(const fs::path& file) {
  const fs::path commit = file.parent_path().filename();
  const fs::path model = file.parent_path().parent_path().parent_path();
  if (!hub::is_commit(commit.string()) || !model.filename().string().starts_with("models--") || is_there(file) ||
      is_there(model / ".no_exist" / commit / file.filename())) {
    return "";
  }
  return fmt::format(
      " The hub itself never said that it has no {}: a 404 that was not the hub's own may come from a proxy or a "
      "mirror.",
      file.filename().string());
}

fs::path fetch_model(std::string_view id, HubFiles files, const HubSettings& settings, const HubProgress& progress) {
  auto parsed = hub::ModelId::parse(id);
  if (!parsed) throw InputError("{} is not a model on the hub. Write OWNER/NAME or OWNER/NAME@REVISION.", id);
  return hub::Fetch(std::move(*parsed), files, settings, progress).run();
}

}  // namespace stagecoach
