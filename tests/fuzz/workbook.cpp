#include "fuzz/records.h"
#include "fuzz/target.h"
#include "support/workbooks.h"

using namespace stagecoach;

/// The name and the XML of each part, with a 0 byte after each. A change to a ZIP file, which the target `records`
/// makes, seldom gets past its checksums.
void take_input(std::string_view input, const test::Scratch& scratch) {
  const std::vector<std::string_view> pieces = split(input, '\0');
  test::Parts parts;
  for (size_t at = 0; at + 1 < pieces.size(); at += 2) parts[std::string(pieces[at])] = pieces[at + 1];
  test::read_records(scratch, "a.xlsx", test::zipped(parts, "store"), 16);
}
