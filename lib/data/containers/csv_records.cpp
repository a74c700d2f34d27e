#include "base/error.h"
#include "base/strings.h"
#include "data/containers/csv_rows.h"

namespace stagecoach {

CsvLayout find_csv_layout(const RecordSource& source) {
  const std::string start = lower_case(DataText(source.path, source.reading).ahead().substr(0, 6));
  const size_t at = start.find("sep=");
  const bool declared = at <= 1 && at + 4 < start.size();
  const bool tabs_first = lower_case(source.path.filename().string()).find(".tsv") != std::string::npos;
  CsvLayout layout;
  HeaderGuess best;
  for (const char delimiter : declared ? start.substr(at + 4, 1) : tabs_first ? "\t,;" : ",;\t") {
    CsvRows table(source.path, source.reading, delimiter);
    std::vector<TableRow> rows;
    try {
      read_first_rows(table, rows);
    } catch (const InputError&) {
      // Under the wrong delimiter, quotes are out of place. Under the right one, the fault is met again.
    }
    const HeaderGuess guess = guess_header(rows, declared ? 1 : 0, source.filter);
    if (guess.score <= best.score) continue;
    best = guess;
    const std::vector<std::string>& names = rows[guess.index].cells;
    const auto is_padded = [](const std::string& name) { return name.starts_with(' '); };
    layout = {delimiter, guess.index, names.size() > 1 && std::all_of(names.begin() + 1, names.end(), is_padded)};
  }
  return layout;
}

std::unique_ptr<RecordReader> open_csv(const RecordSource& source, const CsvLayout& layout) {
  return open_table(source, std::make_unique<CsvRows>(source.path, source.reading, layout.delimiter, layout.padded),
                    layout.titles);
}

}  // namespace stagecoach
