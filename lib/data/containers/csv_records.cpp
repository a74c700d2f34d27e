#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "data/containers/csv_rows.h"
#include "data/containers/record_reader.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

/// The header is among so many rows.
constexpr size_t kRowsTried = 20;

std::vector<CsvRow> first_rows(const RecordSource& source, char delimiter) {
  std::vector<CsvRow> rows;
  CsvRows reader(source.path, source.reading, delimiter);
  try {
    size_t bytes = 0;
    for (CsvRow row; rows.size() < kRowsTried && bytes < kMiB && reader.read(row); rows.push_back(row)) {
      for (const std::string& cell : row.cells) bytes += cell.size();
    }
  } catch (const InputError&) {
    // Under the wrong delimiter, quotes are out of place. Under the right one, the fault is met again.
  }
  return rows;
}

class CsvRecords final : public RecordReader {
 public:
  CsvRecords(const RecordSource& source, const CsvLayout& layout)
      : source_(source), rows_(source.path, source.reading, layout.delimiter, layout.padded) {
    for (size_t index = 0; index < layout.titles && rows_.read(header_); ++index) {
      if (lower_case(header_.cells[0]).starts_with("sep=")) continue;
      source.warnings.add(fmt::format("{}, line {} is above the header, so it is taken as a title: {:.60}",
                                      source.path.string(), header_.line, to_repr(join(header_.cells, " "))));
    }
    rows_.read(header_);
    for (size_t index = 0; index < header_.cells.size(); ++index) {
      const std::string name(strip_spaces(header_.cells[index]));
      source.filter.sees(name);
      if (!source.filter.wants(name) && !source.reading.asking) continue;
      if (!name.empty() && std::ranges::count(kept_, Value(name), &Column::name) > 0) {
        throw InputError("{} has two columns named {}. Rename one.", source.path.string(), to_repr(name));
      }
      // pandas names it so too.
      std::string key = name.empty() ? fmt::format("Unnamed: {}", index) : name;
      while (name.empty() && std::ranges::count(header_.cells, key) > 0) key += ".1";
      kept_.push_back({key, index, source.filter.wants(name)});
    }
  }

  bool read(Record& record) override {
    CsvRow row;
    while (next_row(row)) {
      record.place = fmt::format("{}, line {}", source_.path.string(), row.line);
      if (row.cells == header_.cells && row.cells.size() > 1) {
        source_.warnings.add(fmt::format("{} repeats its header, and those rows are left out.", source_.path.string()));
        continue;
      }
      if (row.cells.size() > header_.cells.size() && !kept_.empty()) {
        throw InputError(
            "{}: the row has {}, but the header on line {} has {}. Put quotes around a cell with the delimiter in it.",
            record.place, plural(row.cells.size(), "cell"), header_.line, header_.cells.size());
      }
      row.cells.resize(header_.cells.size());
      Dict fields;
      Dict written;
      for (const auto& [name, index, wanted] : kept_) {
        const Value cell = at_place(record.place, [&row, index = index] { return Value(std::move(row.cells[index])); });
        if (source_.reading.asking) written.emplace_back(name, cell);
        if (!wanted) continue;

        if (index > 0 && header_.cells[index].starts_with(' ') && cell.string().starts_with(' ')) {
          source_.warnings.add(
              fmt::format("{} has spaces after its delimiters. They are part of the cells, and would be learnt.",
                          source_.path.string()));
        }
        fields.emplace_back(name, cell);
      }
      record.fields = at_place(record.place, [&] { return Value(std::move(fields)); });
      record.written = Value(std::move(written));
      record.cells = true;
      return true;
    }
    return false;
  }

 private:
  struct Column {
    Value name;
    size_t index;
    /// Otherwise it is only passed on.
    bool wanted;
  };

  bool next_row(CsvRow& row) {
    if (!source_.reading.keeps_empty_rows) return rows_.read(row);
    if (waiting_.cells.empty() && !rows_.read(waiting_)) return false;
    if (waiting_.after_blank_line && header_.cells.size() == 1) {
      source_.warnings.add(
          fmt::format("{} has blank lines between its rows. They are skipped, so they get no place in the output.",
                      source_.path.string()));
    }
    if (waiting_.empty_rows == 0) {
      row = std::exchange(waiting_, {});
    } else {
      --waiting_.empty_rows;
      row = {waiting_.first_empty_line++, {}};
    }
    return true;
  }

  RecordSource source_;
  CsvRows rows_;
  /// It comes after the empty rows before it.
  CsvRow waiting_;
  CsvRow header_;
  std::vector<Column> kept_;
};

}  // namespace

CsvLayout find_csv_layout(const RecordSource& source) {
  const std::string start = lower_case(DataText(source.path, source.reading).ahead().substr(0, 6));
  const size_t at = start.find("sep=");
  const bool declared = at <= 1 && at + 4 < start.size();
  const bool tabs_first = lower_case(source.path.filename().string()).find(".tsv") != std::string::npos;
  CsvLayout best;
  // A header's wanted names, the rows that it has room for, and its cells: the greatest wins.
  using Score = std::tuple<size_t, size_t, size_t>;
  Score best_score;
  for (const char delimiter : declared ? start.substr(at + 4, 1) : tabs_first ? "\t,;" : ",;\t") {
    const std::vector<CsvRow> rows = first_rows(source, delimiter);
    for (size_t index = declared ? 1 : 0; index < rows.size(); ++index) {
      const std::vector<std::string>& names = rows[index].cells;
      const auto wanted =
          std::ranges::count_if(names, [&](const std::string& name) { return source.filter.wants(name); });
      const auto fitting = std::count_if(rows.begin() + static_cast<std::ptrdiff_t>(index), rows.end(),
                                         [&](const CsvRow& row) { return row.cells.size() <= names.size(); });
      const auto equal = std::ranges::count(rows, names.size(), [](const CsvRow& row) { return row.cells.size(); });
      const auto evidence = wanted > 0 ? fitting : names.size() > 1 ? equal : 0;
      const bool padded = names.size() > 1 && std::all_of(names.begin() + 1, names.end(), [](const std::string& name) {
                            return name.starts_with(' ');
                          });
      if (const Score score{wanted, evidence, names.size()}; score > best_score) {
        best = {delimiter, index, padded};
        best_score = score;
      }
    }
  }
  return best;
}

std::unique_ptr<RecordReader> open_csv(const RecordSource& source, const CsvLayout& layout) {
  return std::make_unique<CsvRecords>(source, layout);
}

}  // namespace stagecoach
