#include "fuzz/records.h"

#include <array>

#include "fuzz/target.h"

using namespace stagecoach;

/// The first byte chooses how the rest is read.
void take_input(std::string_view input, const test::Scratch& scratch) {
  if (input.empty()) return;
  const auto choice = static_cast<unsigned char>(input[0]);
  constexpr std::array kNames{"a.jsonl", "a.json", "a.csv", "a.tsv", "a.txt", "a.npy", "a.bin", "a.xlsx"};
  test::read_records(scratch, kNames[choice % 8], input.substr(1), choice);
}
