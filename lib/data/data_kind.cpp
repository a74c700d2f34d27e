// Which task some files are for, by the options, the model and the columns.

#include <algorithm>
#include <array>

#include "base/error.h"
#include "data/dataset.h"
#include "data/whole/text_records.h"

namespace stagecoach {
namespace {

/// Whether the options, or the columns that the model remembers, ask for prompts and answers or for plain text.
bool asks_to_generate(const fs::path& path, const Reading& given) {
  const Reading reading = given.remembered.reads_whole_texts() ? given : given.of(path);
  return !holds_records(format_of(path, reading)) || !reading.columns.empty() || !reading.prompt_format.empty() ||
         reading.as_chat || reading.system;
}

/// A decoder takes only the plainest names for a sign of another task than writing text.
std::optional<DataKind> kind_for_decoder(const fs::path& path, const Reading& reading) {
  if (asks_to_generate(path, reading)) return std::nullopt;
  DataWarnings said_later;
  const TextRecordReader file(path, reading, TextShape::kLabelled, said_later);
  const auto has = [&](const char* name) {
    return file.has_column(name) && std::ranges::count(reading.ignored_keys, name) == 0;
  };
  if (std::ranges::any_of(std::array{"prompt", "completion", "messages", "conversations", "instruction", "chosen"},
                          has)) {
    return std::nullopt;
  }
  if (has("text") && has("label")) return DataKind::kLabelled;
  return has("query") && has("positive") ? std::optional(DataKind::kMatched) : std::nullopt;
}

}  // namespace

DataKind kind_of(const DataOptions& options) {
  const Reading& reading = options.reading;
  if (options.use == ModelUse::kClassify) return DataKind::kLabelled;
  if (options.use == ModelUse::kEmbed) return DataKind::kMatched;
  const auto names = [&](const char* role) { return reading.columns.contains(role); };
  const bool labelled = names("label") || names("text_pair");
  const bool matched = names("positive") || names("negative") || (names("query") && !names("text"));
  if (options.use && (labelled || matched)) {
    throw InputError("--task generate takes no such --columns. Name a prompt and a completion.");
  }
  if (labelled || matched) return labelled ? DataKind::kLabelled : DataKind::kMatched;
  if (options.use) return kind_of(options.files, reading);
  if (options.files.empty()) return options.model_use == ModelUse::kGenerate ? DataKind::kText : DataKind::kLabelled;

  const fs::path& path = options.files.front();
  if (options.model_use != ModelUse::kGenerate) {
    DataWarnings said_later;
    const TextRecordReader as_labelled(path, reading, TextShape::kLabelled, said_later);
    // A classifier loses its head only when the user asks for that.
    const bool matches = options.model_use != ModelUse::kClassify &&
                         TextRecordReader(path, reading, TextShape::kMatched, said_later).fits();
    // A score beside a question and its answer may be what is to be learnt, or only the readers' votes.
    if (as_labelled.fits() && !(matches && as_labelled.has_scores())) return DataKind::kLabelled;
    if (matches && !as_labelled.fits()) return DataKind::kMatched;
    if (options.encoder || reading.remembered.reads_whole_texts()) {
      throw InputError(
          "{} has {}. To train a classifier, name its columns as in --columns text=NAME,label=NAME, with "
          "text_pair=NAME for pairs. For an embedding "
          "model, give --columns query=NAME,positive=NAME.",
          path.string(), as_labelled.all_columns());
    }
  }
  const std::optional<DataKind> other = kind_for_decoder(path, reading);
  return other ? *other : kind_of(options.files, reading);
}

}  // namespace stagecoach
