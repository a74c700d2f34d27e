#include "data/reading.h"

#include "base/error.h"

namespace stagecoach {

DataFormat format_of(const fs::path& path, const Reading& reading) {
  if (reading.format != DataFormat::kAuto) return reading.format;
  std::string extension = extension_of(path);
  if (extension == ".bin") return DataFormat::kTokens;
  if (reading.as_first_release) return extension == ".jsonl" ? DataFormat::kJsonLines : DataFormat::kText;
  if (extension == ".gz" || extension == ".zst" || extension == ".zstd") extension = extension_of(path.stem());
  if (extension == ".jsonl" || extension == ".ndjson") return DataFormat::kJsonLines;
  if (extension == ".json") return DataFormat::kJson;
  if (extension == ".csv" || extension == ".tsv") return DataFormat::kCsv;
  if (extension == ".parquet") return DataFormat::kParquet;
  if (extension == ".npy" || extension == ".bin") return DataFormat::kTokens;
  for (const char* other :
       {".xlsx", ".xls", ".ods", ".arrow", ".feather", ".zip", ".tar", ".bz2", ".xz", ".pdf", ".docx"}) {
    if (extension != other) continue;
    throw InputError("{} is a {} file, which is not read. Save or unpack it as CSV, JSON Lines, Parquet or text.",
                     path.string(), extension);
  }
  return DataFormat::kText;
}

}  // namespace stagecoach
