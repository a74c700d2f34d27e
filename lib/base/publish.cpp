#include "base/publish.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/strings.h"

namespace stagecoach {
namespace {

/// Pairs of a name and a checksum. While a file is being replaced, its name has two.
using OwnFiles = std::set<std::pair<std::string, std::string>>;

/// Where a chain of links ends, whether or not anything is there.
fs::path link_target(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code ignored;
  for (int link = 0; link < kMostLinks && fs::is_symlink(path, ignored); ++link) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

/// False for a link, and for a path that leaves `folder` or leads through a link.
bool is_plain_file_in(const fs::path& folder, const fs::path& name) {
  std::error_code ignored;
  return name.is_relative() && std::ranges::count(name, "..") == 0 &&
         resolved(folder / name) == resolved(folder) / name && fs::is_regular_file(folder / name, ignored);
}

OwnFiles read_own_files(const fs::path& folder) {
  OwnFiles files;
  const std::string text = file_in(folder, kOwnFilesList) ? read_bytes(folder / kOwnFilesList, kMiB) : "";
  for (const std::string_view line : split(text, '\n')) {
    if (const size_t gap = line.find(' '); gap != std::string_view::npos) {
      files.emplace(line.substr(gap + 1), line.substr(0, gap));
    }
  }
  return files;
}

void write_own_files(const fs::path& folder, const OwnFiles& files) {
  std::string text;
  for (const auto& [name, checksum] : files) text += fmt::format("{} {}\n", checksum, name);
  publish_file(folder / kOwnFilesList, text);
}

bool is_listed(const OwnFiles& files, const fs::path& folder, const std::string& name) {
  return is_plain_file_in(folder, name) && files.contains({name, file_checksum(folder / name)});
}

/// Relative to `folder`, with `key` last.
std::vector<std::string> files_under(const fs::path& folder, std::string_view key) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) names.push_back(entry.path().lexically_relative(folder));
  }
  std::partition(names.begin(), names.end(), [&](const std::string& name) { return name != key; });
  return names;
}

void sync_folders_under(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_directory()) sync_folder(entry.path());
  }
  sync_folder(folder);
}

[[noreturn]] void refuse_taken(const fs::path& path) {
  throw InputError("{} appeared while it was being written, and is left as it is. Choose another name.", path.string());
}

void rename_or_fail(const fs::path& from, const fs::path& to) {
  if (rename(from.c_str(), to.c_str()) != 0) fail_to("write", to);
}

std::string move_aside(const fs::path& path) {
  fs::path aside = path.string() + ".kept";
  for (size_t number = 2; is_there(aside); ++number) aside = fmt::format("{}.kept-{}", path.string(), number);
  rename_or_fail(path, aside);
  return fmt::format("{} may hold changes of yours, so it is kept as {}.", path.string(), aside.string());
}

/// Moves the draft's files into a folder that exists. Those in `replaceable` are ours there.
std::vector<std::string> merge_into(const fs::path& from, const fs::path& target, std::string_view key,
                                    const std::set<std::string>& replaceable) {
  std::vector<std::string> messages;
  for (const std::string& name : files_under(from, key)) {
    const fs::path place = target / name;
    if (const fs::path above = place.parent_path(); is_there(above) && !fs::is_directory(above)) {
      messages.push_back(move_aside(above));
    }
    make_folder(place.parent_path());
    if (replaceable.contains(name)) {
      std::error_code unsupported;
      fs::permissions(from / name, fs::status(place).permissions(), unsupported);
    } else if (is_there(place)) {
      if (fs::is_regular_file(place) && file_checksum(place) == file_checksum(from / name)) continue;
      messages.push_back(move_aside(place));
    }
    rename_or_fail(from / name, place);
    sync_folder(place.parent_path());
  }
  return messages;
}

}  // namespace

void sync_folder(const fs::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) fail_to("open", folder);
  // Some network file systems cannot sync a folder, and say so with EINVAL.
  const bool synced = fsync(descriptor) == 0 || errno == EINVAL;
  close(descriptor);
  if (!synced) fail_to("write", folder);
}

void publish_file(const fs::path& path, std::string_view contents, IfTaken if_taken) {
  const auto fill = [&](File& file) { file.append(contents); };
  publish_file(path, fill, if_taken);
}

void publish_file(const fs::path& path, FunctionRef<void(File&)> fill, IfTaken if_taken) {
  if (std::optional<File> stream = File::standard_stream(path)) return fill(*stream);
  if (std::error_code ignored; fs::is_other(path, ignored)) {
    File device = File::open_to_append(path);
    return fill(device);
  }
  const fs::path target = link_target(path);
  const Draft draft(folder_of(target), target);
  File file = File::create_for(draft.path(), path);
  if (struct stat old{}; stat(target.c_str(), &old) == 0) fchmod(file.descriptor(), old.st_mode & ACCESSPERMS);
  fill(file);
  file.sync();
  draft.place([&] {
    if (if_taken == IfTaken::kRefuse && is_there(target)) refuse_taken(path);
    rename_or_fail(draft.path(), target);
  });
  sync_folder(folder_of(target));
}

std::vector<std::string> move_into_place(const Draft& draft, const fs::path& from, const fs::path& target,
                                         std::string_view key) {
  sync_folders_under(from);
  std::vector<std::string> messages;
  draft.place([&] {
    if (is_there(target) && !fs::is_directory(target)) messages = {move_aside(target)};
    if (is_there(target)) {
      messages = merge_into(from, target, key, {});
    } else {
      rename_or_fail(from, target);
    }
  });
  sync_folder(folder_of(target));
  return messages;
}

std::vector<std::string> publish_folder(const fs::path& target, std::string_view key, IfTaken if_taken,
                                        FunctionRef<void(const fs::path&)> fill) {
  const fs::path folder = link_target(target.has_filename() ? target : target.parent_path());
  // Inside the folder, a draft is on its file system and as private as it is.
  const Draft draft(fs::is_directory(folder) ? folder : folder_of(folder), folder);
  make_folder(draft.path());
  fill(draft.path());
  OwnFiles fresh;
  for (const std::string& name : files_under(draft.path(), key)) {
    fresh.emplace(name, file_checksum(draft.path() / name));
  }

  if (if_taken == IfTaken::kRefuse) {
    if (is_there(folder) && !fs::is_directory(folder)) refuse_taken(target);
    for (const auto& [name, checksum] : fresh) {
      if (is_there(folder / name)) refuse_taken(target / name);
    }
  }
  if (!fs::is_directory(folder)) {
    write_own_files(draft.path(), fresh);
    return move_into_place(draft, draft.path(), folder, key);
  }

  OwnFiles both = read_own_files(folder);
  std::set<std::string> earlier;
  for (const auto& [name, checksum] : both) {
    if (is_listed(both, folder, name)) earlier.insert(name);
  }
  both.insert(fresh.begin(), fresh.end());
  std::vector<std::string> messages;
  draft.place([&] {
    write_own_files(folder, both);
    messages = merge_into(draft.path(), folder, key, earlier);
    for (const auto& [name, checksum] : fresh) earlier.erase(name);
    for (const std::string& name : earlier) remove_own_file(folder, name);
    write_own_files(folder, fresh);
  });
  return messages;
}

bool is_foreign(const fs::path& folder, std::string_view name) {
  return is_there(folder / name) && !is_listed(read_own_files(folder), folder, std::string(name));
}

void adopt_files(const fs::path& folder, const std::vector<std::string>& names) {
  if (is_there(folder / kOwnFilesList)) return;
  OwnFiles files;
  for (const std::string& name : names) {
    if (is_plain_file_in(folder, name)) files.emplace(name, file_checksum(folder / name));
  }
  if (!files.empty()) write_own_files(folder, files);
}

void remove_own_file(const fs::path& folder, const fs::path& name) {
  if (!is_plain_file_in(folder, name)) return;
  std::error_code ignored;
  fs::remove(folder / name, ignored);
  for (fs::path above = name.parent_path(); !above.empty(); above = above.parent_path()) {
    rmdir((folder / above).c_str());
  }
}

}  // namespace stagecoach
