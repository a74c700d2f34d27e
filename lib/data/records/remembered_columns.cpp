#include "data/records/remembered_columns.h"

#include <algorithm>

#include "base/error.h"
#include "data/containers/record_reader.h"
#include "data/records/columns.h"

namespace stagecoach {

namespace {

/// The names in a file's header, or in its first record.
class NamesInFile final : public FieldFilter {
 public:
  NamesInFile(const fs::path& path, const Reading& reading) : given_(reading) {
    std::vector<std::string> names = PromptFormat(reading.remembered.prompt_format).columns();
    for (const auto& [role, name] : reading.remembered.columns) names.push_back(name);
    names.insert(names.end(), kGeneratedKeys.begin(), kGeneratedKeys.end());
    for (const std::string& name : names) std::ranges::move(Columns::keys_for(name), std::back_inserter(remembered_));
    try {
      DataWarnings said_later;
      Record first;
      reading.dialect->open_records({path, reading, *this, said_later})->read(first);
    } catch (const InputError&) {
      // The fault is met again when the file is read.
    }
  }

  bool wants(std::string_view name) const override {
    return given_.wants(name) || std::ranges::count(remembered_, Columns::fold(name)) > 0;
  }
  void sees(const std::string& name) override {
    if (wants(name)) seen_.insert(Columns::fold(name));
  }
  bool has(std::string_view name) const {
    return std::ranges::any_of(Columns::keys_for(name), [&](const std::string& key) { return seen_.contains(key); });
  }

 private:
  Columns given_;
  std::vector<std::string> remembered_;
  std::set<std::string> seen_;
};

}  // namespace

bool has_named_columns(const fs::path& path, const Reading& reading) {
  const std::optional<DataFormat> format = reading.format == DataFormat::kAuto ? format_by_name(path) : reading.format;
  if (!format || !holds_records(*format)) return false;
  std::vector<std::string> names = PromptFormat(reading.prompt_format).columns();
  for (const auto& [role, name] : reading.columns) {
    if (role != "system") names.push_back(name);
  }
  const NamesInFile file(path, reading);
  return std::ranges::any_of(names, [&](const std::string& name) { return file.has(name); });
}

Reading with_remembered_columns(const fs::path& path, const Reading& given) {
  const Framing& model = given.remembered;
  if ((model.columns.empty() && model.prompt_format.empty()) || !holds_records(format_of(path, given))) return given;
  const NamesInFile file(path, given);
  Reading reading = given;
  const auto named = [&](const char* role) { return reading.columns.contains(role); };
  const auto recall = [&](const char* role) {
    const auto found = model.columns.find(role);
    if (named(role) || found == model.columns.end() || !file.has(found->second)) return;
    const auto is_taken = [&](const auto& column) {
      return Columns::fold(column.second) == Columns::fold(found->second);
    };
    if (std::ranges::none_of(reading.columns, is_taken)) reading.columns.insert(*found);
  };
  const auto holds = [&](const char* role) { return named(role) || file.has(role); };

  // A record that is whole in one column.
  if (given.columns.size() == given.columns.count("system") && given.prompt_format.empty()) {
    recall("text");
    recall("messages");
  }
  if (named("text")) return reading;
  recall("system");
  if (named("messages")) return reading;

  if (!named("prompt") && given.prompt_format.empty()) {
    const PromptFormat format(model.prompt_format);
    if (std::ranges::all_of(format.columns(), [&](const std::string& name) { return file.has(name); })) {
      reading.prompt_format = model.prompt_format;
    }
    recall("prompt");
  }
  const bool has_prompt = named("prompt") || !reading.prompt_format.empty();
  if (!has_prompt && (file.has("messages") || file.has("conversations"))) return reading;
  if (!named("completion")) {
    recall("chosen");
    recall("rejected");
  }
  // In what `generate` wrote, the answer to learn is its output.
  const bool generated =
      !given.asking && std::ranges::all_of(kGeneratedKeys, [&](const char* key) { return file.has(key); });
  if (!holds("chosen") && !holds("rejected") && !generated) recall("completion");
  // A file with no answers is plain text, unless it is to be answered.
  const bool has_answer = holds("completion") || holds("chosen") || generated;
  return has_answer || given.asking || !file.has("text") ? reading : given;
}

}  // namespace stagecoach
