// Which sheet of a workbook holds the records.

#include "base/error.h"
#include "base/strings.h"
#include "data/containers/workbook/sheet_rows.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

using Sheets = std::vector<Workbook::Sheet>;

std::string names_of(const Sheets& sheets) {
  std::vector<std::string> names;
  for (const Workbook::Sheet& sheet : sheets) names.push_back(to_json(sheet.name));
  return fmt::format("{:.400}", join(names, ", "));
}

/// Nothing if the sheet is empty.
std::optional<HeaderGuess> header_of(Workbook& book, const Workbook::Sheet& sheet, const RecordSource& source) {
  SheetRows table(book, sheet, source.reading);
  std::vector<TableRow> rows;
  read_first_rows(table, rows);
  return rows.empty() ? std::nullopt : std::optional(guess_header(rows, 0, source.filter));
}

Workbook::Sheet choose_sheet(Workbook& book, const RecordSource& source) {
  constexpr size_t kMostTried = 100;
  const Reading& reading = source.reading;
  const Sheets& all = book.sheets();
  if (all.size() == 1) return all.front();
  if (!reading.sheet.empty()) {
    for (const Workbook::Sheet& sheet : all) {
      if (to_lower(strip_spaces(sheet.name)) == to_lower(strip_spaces(reading.sheet))) return sheet;
    }
    throw InputError("{} has no sheet {}. Give {} one of {}.", source.path.string(), to_json(reading.sheet),
                     reading.sheet_flag, names_of(all));
  }

  Sheets filled;
  Sheets likely;
  Sheets others;
  for (const Workbook::Sheet& sheet : all) {
    if (sheet.hidden) continue;
    const std::optional<HeaderGuess> header = all.size() > kMostTried ? HeaderGuess() : header_of(book, sheet, source);
    if (!header) continue;
    filled.push_back(sheet);
    (header->has_wanted_names() ? likely : others).push_back(sheet);
  }
  if (filled.size() <= 1) return filled.empty() ? all.front() : filled.front();
  if (likely.size() != 1) {
    throw InputError("{} has several sheets that could be meant: {}. Choose one with {} NAME.", source.path.string(),
                     names_of(likely.empty() ? filled : likely), reading.sheet_flag);
  }
  source.warnings.add(fmt::format("{}: the sheet {} is read, and not {}. {} chooses another.", source.path.string(),
                                  names_of(likely), names_of(others), reading.sheet_flag));
  return likely.front();
}

class WorkbookRecords final : public RecordReader {
 public:
  explicit WorkbookRecords(const RecordSource& source) : book_(source.path, source.reading.most_record_bytes) {
    const Workbook::Sheet sheet = choose_sheet(book_, source);
    const size_t titles = header_of(book_, sheet, source).value_or(HeaderGuess()).index;
    records_ = open_table(source, std::make_unique<SheetRows>(book_, sheet, source.reading), titles);
  }

  bool read(Record& record) override { return records_->read(record); }

 private:
  Workbook book_;
  std::unique_ptr<RecordReader> records_;
};

}  // namespace

std::unique_ptr<RecordReader> open_workbook(const RecordSource& source) {
  return std::make_unique<WorkbookRecords>(source);
}

}  // namespace stagecoach
