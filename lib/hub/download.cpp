#include "hub/download.h"

#include <unistd.h>

#include <chrono>
#include <thread>

#include "base/machine.h"
#include "base/publish.h"
#include "base/units.h"
#include "hub/backoff.h"
#include "hub/digest.h"

namespace stagecoach::hub {
namespace {

constexpr std::chrono::milliseconds kLockPoll(100);
/// The start and the end of a file this large are shown however soon they come.
constexpr size_t kLargeFileBytes = 8 * kMiB;

bool has_size(const fs::path& path, size_t size) {
  std::error_code error;
  return fs::file_size(path, error) == size && !error;
}

/// Counts every file that starts with the blob's name, because Python gives its drafts a random suffix.
size_t bytes_towards(const fs::path& blob) {
  size_t bytes = 0;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(blob.parent_path(), error)) {
    if (!entry.path().filename().string().starts_with(blob.filename().string())) continue;
    const size_t size = entry.file_size(error);
    if (!error) bytes += size;
  }
  return bytes;
}

std::string amount(size_t done, size_t total) {
  return fmt::format("{} of {} ({:.0f}%)", format_bytes(done), format_bytes(total), 100 * ratio(done, total));
}

File wait_for_lock(const RemoteFile& file, std::string_view title, const Cache& cache, double patience_seconds,
                   ProgressLog& progress) {
  size_t seen = 0;
  for (Stopwatch idle; idle.seconds() < patience_seconds; std::this_thread::sleep_for(kLockPoll)) {
    if (auto lock = File::try_lock(cache.lock(file.etag))) return std::move(*lock);
    const size_t bytes = bytes_towards(cache.blob(file.etag));
    if (std::exchange(seen, bytes) != bytes) idle = {};
    progress.update(fmt::format("Waiting for another process to download {}: {}", title, amount(bytes, file.size)));
  }
  throw Error("another process holds {} but has added nothing to {} for {}. End that process, and run again.",
              cache.lock(file.etag).string(), title, format_duration(patience_seconds));
}

/// Some cluster file systems keep a lock to its own node. Two writers' pieces must not add up to a whole file.
[[noreturn]] void fail_as_shared(const File& draft) {
  fs::resize_file(draft.path(), 0);
  throw Error(
      "another process also writes to {}: this file system's locks do not hold. Run `stagecoach download` once, alone, "
      "before the job.",
      draft.path().string());
}

/// One attempt at the rest of `draft`.
void extend(File& draft, const RemoteFile& file, Remote& remote, ProgressLog& progress) {
  const Stopwatch clock;
  size_t received = 0;
  remote.read(file, draft.size(), [&](size_t at, std::string_view piece) {
    if (at + piece.size() > file.size) {
      fs::resize_file(draft.path(), 0);
      throw TransientError(fmt::format("the server sent more than the file's {} bytes", file.size));
    }
    if (at == 0) fs::resize_file(draft.path(), 0);
    draft.append(piece);
    if (draft.size() != at + piece.size()) fail_as_shared(draft);
    received += piece.size();
    const bool first_or_last = received == piece.size() || at + piece.size() == file.size;
    if (!progress.due() && !(first_or_last && file.size >= kLargeFileBytes)) return;
    // A rate over the first moment would be noise.
    const double seconds = clock.seconds();
    const std::string rate =
        seconds < 1 ? "" : fmt::format(", {}/s", format_bytes(static_cast<size_t>(ratio(received, seconds))));
    progress.announce(
        fmt::format("Downloading {}: {}{}", remote.describe(file), amount(at + piece.size(), file.size), rate));
  });
  if (draft.size() == file.size) return;
  // A body that started at 0 and ended in good order at another size is not this file: an error page, say.
  if (draft.size() == received) fs::resize_file(draft.path(), 0);
  throw TransientError("the server stopped early");
}

void complete(File& draft, const RemoteFile& file, Remote& remote, Backoff backoff, ProgressLog& progress) {
  if (draft.size() > file.size) fs::resize_file(draft.path(), 0);
  size_t furthest = draft.size();
  while (draft.size() < file.size) {
    try {
      extend(draft, file, remote, progress);
    } catch (const TransientError& error) {
      // Measured against the best attempt, or a server that restarts and cuts every time would loop for ever.
      if (draft.size() > furthest) {
        furthest = draft.size();
        backoff.reset();
      }
      if (backoff.pause(error)) continue;
      throw NetworkError("cannot download {} ({}). Run again to resume from {}.", remote.describe(file), error.what(),
                         amount(draft.size(), file.size));
    }
  }
}

/// A second attempt starts from nothing, since the fault may lie in what an earlier process left.
void complete_and_check(File& draft, const RemoteFile& file, Remote& remote, const HubSettings& settings,
                        ProgressLog& progress) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    complete(draft, file, remote, Backoff(settings.retry_seconds, progress), progress);
    if (matches_etag(draft.path(), file.etag)) return;
    fs::resize_file(draft.path(), 0);
  }
  throw NetworkError(
      "{} does not have the hash that the hub gives, twice in a row, so it is not used. Check the proxy or the mirror.",
      remote.describe(file));
}

}  // namespace

void download(const RemoteFile& file, Remote& remote, Cache& cache, const HubSettings& settings,
              ProgressLog& progress) {
  const File lock = wait_for_lock(file, remote.describe(file), cache, settings.lock_seconds, progress);
  // Only `stagecoach download` reads what the cache already has.
  const auto is_whole = [&](const fs::path& path) {
    return has_size(path, file.size) && (!settings.refresh || matches_etag(path, file.etag));
  };
  if (is_whole(cache.snapshot(file.commit) / file.name)) return;
  const fs::path blob = cache.blob(file.etag);
  if (!is_whole(blob)) {
    // Without locks, each process needs a draft of its own, which no later one could resume.
    const std::string owner = lock.locked() ? "" : fmt::format(".{}-{}", host_name(), getpid());
    File draft = File::open_to_append(blob.string() + owner + ".incomplete");
    try {
      complete_and_check(draft, file, remote, settings, progress);
    } catch (const std::exception&) {
      if (std::error_code ignored; !lock.locked()) fs::remove(draft.path(), ignored);
      throw;
    }
    draft.sync();
    fs::rename(draft.path(), blob);
    sync_folder(blob.parent_path());
  }
  cache.link(file.commit, file.name, file.etag);
}

}  // namespace stagecoach::hub
