#pragma once

#include "kernels/panel_product.h"

// What x86/ and arm/ each define. A build has one of those folders.

namespace stagecoach {

/// Whether this CPU has the instructions of an engine that needs any.
bool has_instructions(Engine engine);

/// Whether this CPU runs the engine's sums in the order that any other would.
bool has_usual_order(Engine engine);

/// By the CPU's model.
Engine fastest_bf16_engine();
Engine fastest_int8_engine();

/// Whether the engine multiplies whole matrices in an instruction, and so has tiles of its own.
constexpr bool has_matrix_tiles(Engine engine) {
  return engine == Engine::kAmx || engine == Engine::kBfmmla || engine == Engine::kI8mm;
}

/// As `multiply_panel` and `exercise_engine`, for those engines. The first returns how many rows it made, from the top.
size_t multiply_panel_by_matrices(const PanelProduct& product);
double exercise_matrices(Engine engine, size_t rounds);

}  // namespace stagecoach
