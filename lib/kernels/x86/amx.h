#pragma once

#include <cstring>

#include "kernels/panel_product.h"

namespace stagecoach {

/// Whether the CPU has AMX for bfloat16, and Linux lets this process use it.
bool has_amx();

/// AMX multiplies *strips* of so many rows, in *steps* of half as many words.
inline constexpr size_t kAmxSquare = 32;

/// Copies a strip of whole steps so that AMX reads it in order, which is a quarter faster: [step][kAmxSquare
/// rows][word].
inline void order_by_steps(ConstMatrix strip, float* to) {
  constexpr size_t kStep = kAmxSquare / 2;
  for (size_t word = 0; word < strip.cols; word += kStep, to += kAmxSquare * kStep) {
    for (size_t row = 0; row < strip.rows; ++row) {
      std::memcpy(to + row * kStep, strip.row(row) + word, kStep * sizeof(float));
    }
  }
}

/// As `multiply_panel` and `exercise_engine`.
void amx_multiply_panel(const PanelProduct& product);
double exercise_amx(size_t rounds);

}  // namespace stagecoach
