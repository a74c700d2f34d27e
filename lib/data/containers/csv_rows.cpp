#include "data/containers/csv_rows.h"

#include <csv.h>

#include "base/error.h"

namespace stagecoach {
namespace {

constexpr unsigned char kStrictQuotes = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL;

}  // namespace

CsvRows::CsvRows(const fs::path& path, const Reading& reading, char delimiter, bool padded)
    : path_(path), text_(path, reading), parser_(std::make_unique<csv_parser>()) {
  csv_init(parser_.get(), kStrictQuotes);
  csv_set_delim(parser_.get(), static_cast<unsigned char>(delimiter));
  csv_set_blk_size(parser_.get(), 256 * kKiB);
  csv_set_space_func(
      parser_.get(),
      padded ? +[](unsigned char byte) { return byte == ' ' ? 1 : 0; } : +[](unsigned char) { return 0; });
}

CsvRows::~CsvRows() { csv_free(parser_.get()); }

void CsvRows::take_cell(void* bytes, size_t count, void* self) {
  auto& rows = *static_cast<CsvRows*>(self);
  if (++rows.cells_ > kMostCells || count == 0) return;
  rows.row_.cells.resize(rows.cells_);
  rows.row_.cells.back().assign(static_cast<const char*>(bytes), count);
}

void CsvRows::end_row(int /*terminator*/, void* self) { static_cast<CsvRows*>(self)->ended_ = true; }

std::string CsvRows::place_of(size_t line) const { return fmt::format("{}, line {}", path_.string(), line); }

void CsvRows::refuse(std::string_view problem) const { throw InputError("{}: {}.", place_of(row_.line), problem); }

void CsvRows::feed(std::string_view bytes) {
  for (;;) {
    bytes.remove_prefix(csv_parse(parser_.get(), bytes.data(), bytes.size(), take_cell, end_row, this));
    if (cells_ > kMostCells) refuse(fmt::format("the row has more than the limit of {} cells", kMostCells));
    if (bytes.empty()) return;
    if (csv_error(parser_.get()) != CSV_EPARSE) throw std::bad_alloc();
    // Going on would swallow the rows up to the next quote.
    if (parser_->quoted != 0) refuse("text follows a cell's closing quote. Inside quotes, a quote is written twice");
    // But a quote in a cell that starts with none, as in 5" disk, is only text.
    csv_set_opts(parser_.get(), CSV_REPALL_NL);
    bytes.remove_prefix(csv_parse(parser_.get(), bytes.data(), 1, take_cell, end_row, this));
    csv_set_opts(parser_.get(), kStrictQuotes);
    if (bytes.empty()) return;
  }
}

bool CsvRows::read(TableRow& row) {
  row_ = {};
  while (!text_.ahead().empty()) {
    row_.line = text_.line();
    row_.cells.clear();
    cells_ = 0;
    ended_ = false;
    std::string raw;
    for (std::string_view ahead; !ended_ && !(ahead = text_.ahead()).empty();) {
      const auto* end = std::ranges::find_if(ahead, [](char byte) { return byte == '\n' || byte == '\r'; });
      const size_t count = std::min(static_cast<size_t>(end - ahead.begin()) + 1, ahead.size());
      text_.take(count, raw, row_.line);
      feed(ahead.substr(0, count));
    }
    if (!ended_ && csv_fini(parser_.get(), take_cell, end_row, this) != 0) refuse("a cell's quote is never closed");
    if (!row_.is_blank()) {
      row_.width = cells_;
      row = std::move(row_);
      return true;
    }
    const bool has_cells = cells_ > 1 || raw.find('"') != std::string::npos;
    if (has_cells && row_.empty_rows++ == 0) row_.first_empty_line = row_.line;
    // The LF of a CRLF comes as a row of its own, on the line that has ended.
    row_.after_blank_line = row_.after_blank_line || (!has_cells && text_.line() > row_.line);
  }
  return false;
}

}  // namespace stagecoach
