#pragma once

#include <algorithm>
#include <ctime>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "data/dialect.h"
#include "text/framing.h"
#include "text/prompt_format.h"
#include "text/value_json.h"

namespace stagecoach {

enum class DataFormat { kAuto, kText, kJsonLines, kJson, kCsv, kWorkbook, kParquet, kArrow, kTokens };

constexpr bool holds_records(DataFormat format) { return format != DataFormat::kText && format != DataFormat::kTokens; }

/// Whether `--encoding` applies.
constexpr bool is_text_file(DataFormat format) { return format <= DataFormat::kCsv; }

/// The width of the ids in a token file that has no header.
enum class TokenDtype { kAuto, kUint16, kUint32, kUint64 };

/// How the user says that the files are to be read.
struct Reading {
  DataFormat format = DataFormat::kAuto;
  /// Empty for UTF-8.
  std::string encoding{};
  bool plain_newlines = true;
  /// Of a workbook that has several, and the option that names it.
  std::string sheet{};
  std::string_view sheet_flag = "--sheet";
  /// A column's name for each role.
  std::map<std::string, std::string> columns{};
  std::string prompt_format{};
  /// Some file has the columns that those two name, so one that has none of them is read by its own keys.
  bool columns_may_be_absent = false;
  /// Whether a plain prompt is the user's turn of a chat. Absent if the model decides.
  std::optional<bool> as_chat{};
  /// Empty text for none, whatever the model remembers.
  std::optional<std::string> system{};
  /// It came from `--system-file`, and so is text whatever it looks like.
  bool system_from_file = false;
  /// Keys that records are read without.
  std::vector<std::string> ignored_keys{};
  /// The `local_clock` that templates see.
  std::time_t clock = 0;
  /// The records are to be answered: they need hold no answer, and keep all their fields.
  bool asking = false;
  /// A classifier's records need no label, and any that they have is not read.
  bool unlabelled = false;
  /// A CSV row of empty cells is a record too, unless only such rows follow it.
  bool keeps_empty_rows = false;
  /// The most that one record's text may take, and what to do about more.
  size_t most_record_bytes = 64 * kMiB;
  std::string_view too_large_remedy = "Split it into several";

  TokenDtype token_dtype = TokenDtype::kAuto;
  std::shared_ptr<const Dialect> dialect = Dialect::usual();

  /// What holds where the options above say nothing. Its `chat` is also set for a model that only has a template.
  Framing remembered{};

  bool makes_chats() const { return as_chat.value_or(remembered.chat.value_or(false)); }
  /// For chats that have none.
  std::optional<std::string> system_turn() const {
    return !system ? remembered.system : system->empty() ? std::nullopt : system;
  }
  bool gives_system() const { return system && !system->empty(); }
  /// That of the model, unless another is given.
  PromptFormat question_format() const { return PromptFormat(prompt_format.empty() ? remembered.prompt_format : ""); }
  Reading of(const fs::path& path) const { return dialect->reading_of(path, *this); }
};

/// Throws an `InputError` if the text of `--system` is evidently a file's name.
void require_system_text(const Reading& reading);

/// Without any .gz or .zst at its end.
fs::path without_compression(fs::path path);
/// By the extension before those. Nothing for a kind of file that is not read.
std::optional<DataFormat> format_by_name(const fs::path& path);
/// The same, unless `reading` names one. Never `kAuto`. A kind that is not read is an `InputError`.
DataFormat format_of(const fs::path& path, const Reading& reading);

/// What the user should know of how the data was read, each thing once.
class DataWarnings {
 public:
  DataWarnings() = default;
  explicit DataWarnings(std::vector<std::string> lines) : lines_(std::move(lines)) {}

  void add(std::string line) {
    constexpr size_t kMost = 50;
    if (lines_.size() < kMost && std::ranges::count(lines_, line) == 0) lines_.push_back(std::move(line));
  }
  /// The same for what holds of a file, unless it has been said of another, such as an earlier shard.
  void add(const fs::path& path, std::string_view what) {
    const std::string ending = ": " + std::string(what);
    const auto says_it = [&](const std::string& line) { return line.ends_with(ending); };
    if (std::ranges::none_of(lines_, says_it)) add(path.string() + ending);
  }
  const std::vector<std::string>& lines() const { return lines_; }

 private:
  std::vector<std::string> lines_;
};

}  // namespace stagecoach
