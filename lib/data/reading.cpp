#include "data/reading.h"

#include "base/error.h"

namespace stagecoach {

fs::path without_compression(fs::path path) {
  const std::string extension = extension_of(path);
  return extension == ".gz" || extension == ".zst" || extension == ".zstd" ? path.replace_extension() : path;
}

std::optional<DataFormat> format_by_name(const fs::path& path) {
  const std::string extension = extension_of(without_compression(path));
  if (extension == ".jsonl" || extension == ".ndjson") return DataFormat::kJsonLines;
  if (extension == ".json") return DataFormat::kJson;
  if (extension == ".csv" || extension == ".tsv") return DataFormat::kCsv;
  if (extension == ".xlsx" || extension == ".xlsm") return DataFormat::kWorkbook;
  if (extension == ".parquet") return DataFormat::kParquet;
  if (extension == ".arrow" || extension == ".feather") return DataFormat::kArrow;
  if (extension == ".npy" || extension == ".bin") return DataFormat::kTokens;
  for (const char* other :
       {".xls", ".xlsb", ".ods", ".zip", ".tar", ".bz2", ".xz", ".pdf", ".docx", ".png", ".jpg", ".jpeg", ".gif"}) {
    if (extension == other) return std::nullopt;
  }
  return DataFormat::kText;
}

DataFormat format_of(const fs::path& path, const Reading& reading) {
  if (reading.format != DataFormat::kAuto) return reading.format;
  if (const std::optional<DataFormat> format = format_by_name(path)) return *format;
  throw InputError(
      "{} is a kind of file that is not read. Save or unpack it as CSV, .xlsx, JSON Lines, Parquet or text.",
      path.string());
}

void require_system_text(const Reading& reading) {
  const std::optional<std::string>& system = reading.system;
  if (!system || system->empty() || reading.system_from_file) return;
  const std::string extension = extension_of(*system);
  const bool named_so =
      system->find_first_of(" \n") == std::string::npos && (extension == ".txt" || extension == ".md");
  std::error_code no_file;
  if (!named_so && (!fs::exists(*system, no_file) || fs::is_directory(*system, no_file))) return;
  throw InputError(
      "--system takes the text itself, but {0} is a file's name. For its contents, give --system-file {0}.", *system);
}

}  // namespace stagecoach
