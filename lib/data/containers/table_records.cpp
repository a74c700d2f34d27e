#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "data/containers/table_rows.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

class TableRecords final : public RecordReader {
 public:
  TableRecords(const RecordSource& source, std::unique_ptr<TableRows> rows, size_t titles)
      : source_(source), rows_(std::move(rows)) {
    for (size_t index = 0; index < titles && rows_->read(header_); ++index) {
      if (lower_case(header_.cells[0]).starts_with("sep=")) continue;
      source.warnings.add(fmt::format("{} is above the header, so it is taken as a title: {:.60}",
                                      rows_->place_of(header_.line), to_repr(trim(join(header_.cells, " ")))));
    }
    rows_->read(header_);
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
    TableRow row;
    while (next_row(row)) {
      record.place = rows_->place_of(row.line);
      if (repeats_header(row)) {
        source_.warnings.add(fmt::format("{} repeats its header, and those rows are left out.", source_.path.string()));
        continue;
      }
      if (row.cells.size() > header_.cells.size() && !kept_.empty()) judge_long_row(row, record.place);
      row.cells.resize(header_.cells.size());
      Dict fields;
      Dict written;
      for (const auto& [name, index, wanted] : kept_) {
        const Value cell = at_place(record.place, [&row, index = index] { return Value(std::move(row.cells[index])); });
        if (source_.reading.asking) written.emplace_back(name, cell);
        if (!wanted) continue;

        if (std::ranges::binary_search(row.without_value, index)) refuse_cell(record.place, name, cell.string());
        if (rows_->is_delimited() && index > 0 && header_.cells[index].starts_with(' ') &&
            cell.string().starts_with(' ')) {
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

  [[noreturn]] static void refuse_cell(const std::string& place, const Value& name, const std::string& shown) {
    if (shown != "=") {
      throw InputError("{}: the cell of {} shows the error {:.20}. Correct it, or remove the row.", place,
                       to_repr(name), shown);
    }
    throw InputError(
        "{}: the cell of {} has a formula without its result. Have a spreadsheet program recalculate and save the "
        "file. "
        "If it is text that starts with =, store it as text.",
        place, to_repr(name));
  }

  /// In a sheet, so does the lower row of a header that is merged over two.
  bool repeats_header(const TableRow& row) const {
    if (rows_->is_delimited()) return row.cells == header_.cells && row.cells.size() > 1;
    const auto repeats = [&](const Column& column) {
      return column.wanted && column.index < row.cells.size() && row.cells[column.index] == header_.cells[column.index];
    };
    const auto wanted = std::ranges::count(kept_, true, &Column::wanted);
    return header_.cells.size() > 1 &&
           (row.cells == header_.cells || (wanted > 1 && std::ranges::count_if(kept_, repeats) == wanted));
  }

  void judge_long_row(const TableRow& row, const std::string& place) const {
    // A stray delimiter would make the row wider than the header.
    if (row.width == header_.width) {
      return source_.warnings.add(
          fmt::format("{} has cells to the right of its header. They are not used.", source_.path.string()));
    }
    throw InputError(
        "{}: the row has {}, but the header on line {} has {}. Put quotes around a cell with the delimiter in it.",
        place, plural(row.cells.size(), "cell"), header_.line, header_.cells.size());
  }

  bool next_row(TableRow& row) {
    if (!source_.reading.keeps_empty_rows) return rows_->read(row);
    if (waiting_.cells.empty() && !rows_->read(waiting_)) return false;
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
  std::unique_ptr<TableRows> rows_;
  /// It comes after the empty rows before it.
  TableRow waiting_;
  TableRow header_;
  std::vector<Column> kept_;
};

}  // namespace

void read_first_rows(TableRows& table, std::vector<TableRow>& rows) {
  constexpr size_t kRowsTried = 20;
  size_t bytes = 0;
  for (TableRow row; rows.size() < kRowsTried && bytes < kMiB && table.read(row); rows.push_back(row)) {
    for (const std::string& cell : row.cells) bytes += cell.size();
  }
}

HeaderGuess guess_header(const std::vector<TableRow>& rows, size_t first, const FieldFilter& filter) {
  HeaderGuess best;
  for (size_t index = first; index < rows.size(); ++index) {
    const std::vector<std::string>& names = rows[index].cells;
    const auto wanted = std::ranges::count_if(names, [&](const std::string& name) { return filter.wants(name); });
    const auto fitting = std::count_if(rows.begin() + static_cast<std::ptrdiff_t>(index), rows.end(),
                                       [&](const TableRow& row) { return row.cells.size() <= names.size(); });
    const auto equal = std::ranges::count(rows, names.size(), [](const TableRow& row) { return row.cells.size(); });
    const auto evidence = wanted > 0 ? fitting : names.size() > 1 ? equal : 0;
    const HeaderGuess guess{index, {static_cast<size_t>(wanted), static_cast<size_t>(evidence), names.size()}};
    if (guess.score > best.score) best = guess;
  }
  return best;
}

std::unique_ptr<RecordReader> open_table(const RecordSource& source, std::unique_ptr<TableRows> rows, size_t titles) {
  return std::make_unique<TableRecords>(source, std::move(rows), titles);
}

}  // namespace stagecoach
