#include "fuzz/records.h"
#include "fuzz/target.h"

using namespace stagecoach;

/// A Parquet or an Arrow file.
void take_input(std::string_view input, const test::Scratch& scratch) {
  test::read_records(scratch, input.starts_with("PAR1") ? "a.parquet" : "a.arrow", input, 16);
}
