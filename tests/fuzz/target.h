#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.h"
#include "support/scratch.h"

/// Each target defines it. Any input may be refused with an `InputError`; anything else that it throws is a fault.
void take_input(std::string_view input, const stagecoach::test::Scratch& scratch);

// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers): libFuzzer's entry point
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, size_t count) {
  static const stagecoach::test::Scratch scratch;
  try {
    take_input({reinterpret_cast<const char*>(bytes), count}, scratch);
  } catch (const stagecoach::InputError&) {
    return 0;
  }
  return 0;
}
