#include "data/data_files.h"

#include <fnmatch.h>
#include <glob.h>

#include <array>
#include <map>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "base/units.h"
#include "data/split_names.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

constexpr size_t kMostDataFiles = 1'000'000;

/// What systems and spreadsheet programs leave beside people's files.
bool is_hidden_name(const std::string& name) {
  constexpr std::array kNames{"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "_success"};
  return name.starts_with('.') || name.starts_with("~$") || std::ranges::count(kNames, lower_case(name)) > 0;
}

/// What `datasets` and others save beside the records, and the index of a token file.
bool is_bookkeeping(const fs::path& path) {
  constexpr std::array kNames{"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "config.json",
                              "metadata.json"};
  const std::string name = path.filename();
  if (std::ranges::count(kNames, name) > 0) return true;
  if (name == "state.json" || name.starts_with("cache-")) return is_there(folder_of(path) / "dataset_info.json");
  return extension_of(path) == ".idx" && is_there(fs::path(path).replace_extension(".bin"));
}

bool describes_folder(const fs::path& path) {
  constexpr std::array kStems{"readme", "license", "licence", "citation"};
  return format_by_name(path) == DataFormat::kText && std::ranges::count(kStems, lower_case(path.stem().string())) > 0;
}

bool holds_run_or_model(const fs::path& folder) {
  constexpr std::array kSigns{"model.safetensors", "model.safetensors.index.json", "adapter_config.json"};
  const auto has = [&](const char* name) { return is_there(folder / name); };
  return (has(".lock") && (has("metrics.jsonl") || has("snapshots"))) || std::ranges::any_of(kSigns, has);
}

/// In bytes. A link to nothing counts as a file, so that it is reported.
size_t size_if_file(const fs::path& path) {
  std::error_code none;
  const size_t bytes = fs::file_size(path, none);
  return !none ? bytes : fs::exists(path, none) ? 0 : 1;
}

/// Whether the pattern matches the path, or a folder above it. A part that is ** stands for any folders, or none.
bool matches_parts(fs::path::iterator pattern, fs::path::iterator pattern_end, fs::path::iterator part,
                   fs::path::iterator end) {
  if (pattern == pattern_end || pattern->empty()) return true;
  if (part == end) return false;
  if (*pattern != "**") {
    return fnmatch(pattern->c_str(), part->c_str(), 0) == 0 && matches_parts(++pattern, pattern_end, ++part, end);
  }
  return matches_parts(std::next(pattern), pattern_end, part, end) || matches_parts(pattern, pattern_end, ++part, end);
}

bool matches(const fs::path& pattern, const fs::path& path) {
  return matches_parts(pattern.begin(), pattern.end(), path.begin(), path.end());
}

/// The files of one folder or pattern.
class Listing {
 public:
  Listing(const fs::path& word, std::string_view flag) : title_(fmt::format("{} {}", flag, word.string())) {
    if (!is_pattern(word)) {
      add_folder(root_ = word);
    } else {
      for (const fs::path& part : word) {
        if (part.string().find_first_of("*?[") != std::string::npos) break;
        root_ /= part;
      }
      if (std::ranges::count(word, fs::path("**")) > 0) {
        add_deep_matches(word);
      } else {
        add_matches(word);
      }
    }
    std::ranges::sort(files_, {}, [](const fs::path& path) -> const std::string& { return path.native(); });
  }

  bool is_empty() const { return files_.empty(); }

  /// Records and token files, if there are any, and otherwise text. Beside those, a little text is only notes.
  void keep_main_kind() {
    const auto is_text = [](const fs::path& path) { return format_by_name(path) == DataFormat::kText; };
    const auto is_data = [&](const fs::path& path) { return format_by_name(path) && !is_text(path); };
    size_t of_data = 0;
    size_t of_documents = 0;
    for (const fs::path& path : files_) {
      const std::string extension = extension_of(without_compression(path));
      of_data += is_data(path) ? size_if_file(path) : 0;
      of_documents += extension == ".txt" || extension == ".md" ? size_if_file(path) : 0;
    }
    if (of_data > 0 && of_documents > of_data) {
      throw InputError("{} holds both text and records, such as {}. Choose with a pattern in quotes, such as '{}'.",
                       title_, std::ranges::find_if(files_, is_data)->string(), (root_ / "**/*.txt").string());
    }
    if (of_data == 0 && std::ranges::none_of(files_, is_text)) return;
    leave_out("of another kind", [&](const fs::path& path) { return of_data > 0 ? !is_data(path) : !is_text(path); });
  }

  void refuse_copies() const {
    std::map<fs::path, const fs::path*> by_stem;
    for (const fs::path& path : files_) {
      if (format_by_name(path) == DataFormat::kText) continue;
      const fs::path* first = by_stem.emplace(without_compression(path).replace_extension(), &path).first->second;
      if (first == &path) continue;
      throw InputError("{} holds {} and {}, which may be the same records. Name the files that are meant.", title_,
                       first->string(), path.filename().string());
    }
  }

  void keep_split(WantedSplit wanted, DataFormat format) {
    using enum SplitName;
    const auto is_of = [&](SplitName split) {
      return [this, split](const fs::path& path) { return split_in(path.lexically_relative(root_)).name == split; };
    };
    const auto has = [&](SplitName split) { return std::ranges::any_of(files_, is_of(split)); };
    if (!has(kValidation) && !has(kTest) && wanted == WantedSplit::kTraining) refuse_unnamed_splits();
    const auto order = wanted == WantedSplit::kTraining     ? std::array{kTraining, kNone, kValidation, kTest}
                       : wanted == WantedSplit::kValidation ? std::array{kValidation, kTest, kNone, kTraining}
                                                            : std::array{kTest, kValidation, kNone, kTraining};
    const SplitName chosen = *std::ranges::find_if(order, has);
    // Among documents, such a word may be chance, so those without one are not left out for it.
    const bool of_documents = (format == DataFormat::kAuto ? format_by_name(files_[0]) : format) == DataFormat::kText;
    const bool with_unnamed = of_documents && (chosen == kTraining || chosen == kNone);
    if (!of_documents && has(kNone)) refuse_chance_words();
    const auto is_of_another = [&](const fs::path& path) {
      return !is_of(chosen)(path) && !(with_unnamed && (is_of(kNone)(path) || is_of(kTraining)(path)));
    };
    if (wanted == WantedSplit::kValidation && is_held_out(chosen)) {
      std::erase_if(files_, is_of_another);
    } else {
      leave_out("of other splits, by their names", is_of_another);
    }
    if (wanted != WantedSplit::kTraining && chosen == kTraining) {
      warnings_.push_back(title_ + " has only training data, by the names of its files. That is what is read.");
    }
    if (wanted == WantedSplit::kTraining && is_held_out(chosen)) {
      warnings_.push_back(title_ + " has only held-out data, by the names of its files. That is what is trained on.");
    }
    if (chosen != kNone && !with_unnamed) find_subsets();
  }

  void require_one_subset() const {
    if (subsets_.size() <= 1) return;
    throw InputError("{} holds several subsets: {:.300}. Name the folder of each that is meant.", title_,
                     join({subsets_.begin(), subsets_.end()}, ", "));
  }

  void move_to(FoundFiles& found) {
    std::ranges::move(files_, std::back_inserter(found.files));
    std::ranges::move(warnings_, std::back_inserter(found.warnings));
  }

 private:
  void add_file(const fs::path& path) {
    if (is_hidden_name(path.filename()) || is_bookkeeping(path) || size_if_file(path) == 0) return;
    if (files_.size() == kMostDataFiles) {
      throw InputError("{} has more than the limit of {} files.", title_, format_count(kMostDataFiles));
    }
    files_.push_back(path);
  }

  void add_folder(const fs::path& folder) {
    std::error_code fault;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, fault)) {
      const fs::path& path = entry.path();
      if (std::error_code no_folder; !entry.is_directory(no_folder)) {
        if (folder != root_ || !describes_folder(path)) add_file(path);
      } else if (!is_hidden_name(path.filename()) && !holds_run_or_model(path) &&
                 visited_.insert(resolved(path)).second && !is_within(root_, path)) {
        add_folder(path);
      }
    }
    if (fault) throw InputError("{}: cannot list {}: {}.", title_, folder.string(), fault.message());
  }

  /// `glob` takes ** for *.
  void add_deep_matches(fs::path pattern) {
    if (root_.empty()) pattern = (root_ = ".") / pattern;
    if (is_there(root_)) add_folder(root_);
    std::erase_if(files_, [&](const fs::path& path) { return !matches(pattern, path); });
  }

  void add_matches(const fs::path& pattern) {
    glob_t found{};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
    if (glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) != 0) return;
    for (const fs::path path : std::span(found.gl_pathv, found.gl_pathc)) {
      if (std::error_code no_folder; !fs::is_directory(path, no_folder)) {
        add_file(path);
      } else if (!is_hidden_name(path.filename()) && !holds_run_or_model(path)) {
        add_folder(path);
      }
    }
  }

  void leave_out(std::string_view what, FunctionRef<bool(const fs::path&)> goes) {
    constexpr size_t kMostNamed = 4;
    std::vector<std::string> names;
    const size_t count = std::erase_if(files_, [&](const fs::path& path) {
      if (!goes(path)) return false;
      if (names.size() < kMostNamed) names.push_back(path.lexically_relative(root_));
      return true;
    });
    if (count == 0) return;
    warnings_.push_back(fmt::format("{} leaves out {} {}: {}{}. A file that is named itself is always read.", title_,
                                    plural(count, "file"), what, join(names, ", "),
                                    count > names.size() ? " and more" : ""));
  }

  /// Beside files that name no split, a word inside a name, as in "staff-training.csv", may be a topic.
  void refuse_chance_words() const {
    const fs::path* unclear = nullptr;
    for (const fs::path& path : files_) {
      const NamedSplit split = split_in(path.lexically_relative(root_));
      if (split.starts_name) return;
      if (split.name != SplitName::kNone) unclear = &path;
    }
    if (!unclear) return;
    throw InputError("{}: {} may be a split, by its name, or like the other files. Name the files that are meant.",
                     title_, unclear->filename().string());
  }

  /// A dataset's card may assign any files to a split.
  void refuse_unnamed_splits() const {
    const std::optional<fs::path> card = file_in(root_, "README.md");
    if (!card || files_.size() < 2 || size_if_file(*card) > kMostJsonFileBytes) return;
    const std::string text = read_bytes(*card, kMostJsonFileBytes);
    if (!text.starts_with("---")) return;
    for (const std::string_view line : split(std::string_view(text).substr(0, text.find("\n---")), '\n')) {
      const size_t at = line.find("split:");
      if (at == std::string_view::npos || !is_held_out(split_in(trim(line.substr(at + 6))).name)) continue;
      throw InputError(
          "{}: its README.md lists a held-out split, but no file's name says which. Name the files to train on.",
          title_);
    }
  }

  void find_subsets() {
    for (const fs::path& path : files_) {
      const fs::path above = split_in(path.lexically_relative(root_)).folder;
      subsets_.insert(above.empty() ? root_ : root_ / above);
    }
  }

  std::string title_;
  fs::path root_;
  std::vector<fs::path> files_;
  std::set<fs::path> visited_;
  std::set<std::string> subsets_;
  std::vector<std::string> warnings_;
};

/// A clone that was made without Git LFS has these in place of its large files.
void refuse_lfs_pointer(const fs::path& path) {
  constexpr std::string_view kStart = "version https://git-lfs.github.com/spec/";
  const size_t bytes = size_if_file(path);
  if (bytes <= kStart.size() || bytes > kKiB || !read_bytes(path, kKiB).starts_with(kStart)) return;
  throw InputError("{} is only a Git LFS pointer to the data. Run `git lfs pull` in its folder.", path.string());
}

std::string name_for(const fs::path& word, const std::vector<DataSource>& others) {
  std::string name = (word.has_filename() ? word : word.parent_path()).filename();
  // It becomes a key in JSON files.
  if (!is_utf8(name)) name = "data";
  const bool taken = std::ranges::count(others, name, &DataSource::name) > 0;
  return taken ? fmt::format("{} ({})", name, others.size() + 1) : name;
}

void warn_of_named_test_files(std::span<const fs::path> words, FoundFiles& found, std::string_view flag) {
  const auto split_of = [](const fs::path& word) {
    return split_in(word.parent_path().filename() / word.filename()).name;
  };
  const auto held_out = std::ranges::find_if(words, is_held_out, split_of);
  if (held_out == words.end() || std::ranges::count(words, SplitName::kTraining, split_of) == 0) return;
  found.warnings.push_back(
      fmt::format("{} has {}, which is held-out data by its name. It is trained on too.", flag, held_out->string()));
}

}  // namespace

bool is_pattern(const fs::path& word) {
  return word.string().find_first_of("*?[") != std::string::npos && !is_there(word);
}

bool lies_among_data(const fs::path& path, const fs::path& word) {
  if (is_hidden_name(path.filename())) return false;
  if (is_pattern(word)) return matches(resolved(word), resolved(path));
  std::error_code no_folder;
  return fs::is_directory(word, no_folder) && is_within(path, word);
}

FoundFiles find_data_files(std::span<const fs::path> words, WantedSplit wanted, DataFormat format,
                           std::string_view flag) {
  FoundFiles found;
  for (const fs::path& word : words) {
    const size_t first = found.files.size();
    std::error_code no_folder;
    const bool is_folder = fs::is_directory(word, no_folder);
    std::optional<Listing> listing;
    if (is_folder || is_pattern(word)) listing.emplace(word, flag);
    if (listing && !listing->is_empty()) {
      if (format == DataFormat::kAuto) listing->keep_main_kind();
      listing->keep_split(wanted, format);
      if (is_folder) {
        listing->require_one_subset();
        if (format == DataFormat::kAuto) listing->refuse_copies();
      }
      listing->move_to(found);
    } else if (is_folder) {
      throw InputError("{} {} is a folder that holds no data.", flag, word.string());
    } else {
      found.files.push_back(word);
    }
    found.sources.push_back({name_for(word, found.sources), {first, found.files.size()}});
  }
  std::ranges::for_each(found.files, refuse_lfs_pointer);
  if (wanted == WantedSplit::kTraining) warn_of_named_test_files(words, found, flag);
  return found;
}

}  // namespace stagecoach
