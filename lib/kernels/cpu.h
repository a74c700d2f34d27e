#pragma once

#include <optional>
#include <string>

#include "base/function_ref.h"
#include "kernels/engine.h"

namespace stagecoach {

/// The kernel that OpenBLAS chose, such as "Zen".
std::string blas_kernel_name();

/// If OpenBLAS runs a kernel with narrower vectors than the CPU has, the value of OPENBLAS_CORETYPE that mends this.
std::optional<std::string> better_blas_kernel();

/// The instruction set of the SIMD loops, such as "AVX2".
std::string simd_name();

/// With AVX-512 or NEON but no dot product of bytes, 8-bit integers have about the rate of floats.
bool outruns_floats(Engine int8);

/// Runs `body` with the SIMD loops held to each instruction set that this CPU has, in turn.
void for_each_instruction_set(FunctionRef<void()> body);

}  // namespace stagecoach
