#include "kernels/product.h"
#include "kernels/reference.h"
#include "kernels/routing.h"

namespace stagecoach::test {
namespace {

TEST_CASE("a quantized weight is near the original, and multiplies as its widened numbers do") {
  for_each_workspace([&](const Workspace& workspace) {
    for (const size_t bits : {4U, 8U}) {
      for (const size_t inputs : {37U, 440U}) {
        INFO(bits, " bits and ", inputs, " inputs");
        const Tensor weight = random_tensor(70, inputs, 1);
        PackedWeight packed(inputs, weight.rows(), coding_in(bits), workspace.pool);
        packed.fill(workspace.threads, transposed(weight.matrix()));
        const RightFactor quantized(transposed(AnyMatrix(nullptr, Dtype::kF32, weight.rows(), inputs, inputs)), packed);
        const auto product = [&](Engine engine, const Tensor& x, const RightFactor& factor) {
          Tensor y = unwritten(x.rows(), factor.plain.cols());
          multiply(workspace, engine, as_is(x.matrix()), factor, y.matrix());
          return y;
        };
        Tensor identity = random_tensor(weight.rows(), weight.rows(), 0, 0);
        for (size_t row = 0; row < identity.rows(); ++row) identity.matrix().row(row)[row] = 1;
        const Tensor held = product(Engine::kFloats, identity, quantized.flipped());
        // The worst case of 4 bits is -1 beside +1, under the lowest level at the least scale.
        CHECK(error_of(held, Doubles(weight)) < (bits == 4 ? 1 - 0.8549 * 0.88 : 0.005));
        double squares = 0;
        for (size_t at = 0; at < held.floats().size(); ++at) {
          squares += std::pow(held.floats()[at] - weight.floats()[at], 2);
        }
        // 15 even steps over [-1, 1] would miss by 0.038.
        CHECK(std::sqrt(ratio(squares, held.floats().size())) < (bits == 4 ? 0.05 : 0.003));
        const auto check_products = [&](Engine engine) {
          for (const size_t rows : {1U, 15U}) {
            const Tensor x = random_tensor(rows, inputs, 2);
            const Tensor grad = random_tensor(rows, weight.rows(), 3);
            CHECK(same_bits(product(engine, x, quantized), product(engine, x, transposed(held.matrix()))));
            CHECK(same_bits(product(engine, grad, quantized.flipped()), product(engine, grad, as_is(held.matrix()))));
          }
        };
        for_each_engine(check_products);
        for_each_int8_engine(check_products);
      }
    }
  });
}

TEST_CASE("each code of a checkpoint has the value that its format defines, in every product") {
  const auto value_of = [](Coding coding, unsigned code) {
    const int fraction_bits = coding == Coding::kFp8 ? 3 : 1;
    const int bias = coding == Coding::kFp8 ? 7 : 1;
    const unsigned sign = 1U << (bits_of(coding) - 1);
    const int exponent = static_cast<int>((code & (sign - 1)) >> fraction_bits);
    const float fraction = std::ldexp(static_cast<float>(code & ((1U << fraction_bits) - 1)), -fraction_bits);
    return std::ldexp(exponent > 0 ? 1 + fraction : fraction, std::max(exponent, 1) - bias) *
           (code >= sign ? -1.0F : 1.0F);
  };
  for_each_workspace([&](const Workspace& workspace) {
    for (const Coding coding : {Coding::kMxfp4, Coding::kFp8}) {
      constexpr size_t kInputs = 256;
      constexpr size_t kOutputs = 5;
      const size_t bits = bits_of(coding);
      const auto scale_at = [&](size_t row, size_t input) {
        return std::ldexp(coding == Coding::kFp8 ? 0.3F : 1.0F, -static_cast<int>(row + input / (8 * bits)));
      };
      Tensor codes({kOutputs, kInputs * bits / 32});
      Tensor expected({kOutputs, kInputs});
      std::ranges::fill(codes.bytes(), std::byte{0});
      for (size_t at = 0; at < kOutputs * kInputs; ++at) {
        const auto code = static_cast<unsigned>((at + at / kInputs) % (size_t{1} << bits));
        codes.bytes()[at * bits / 8] |= static_cast<std::byte>(code << (at * bits % 8));
        expected.floats()[at] = value_of(coding, code) * scale_at(at / kInputs, at % kInputs);
      }
      PackedWeight packed(kInputs, kOutputs, coding, workspace.pool);
      packed.clear();
      packed.set_codes({0, kOutputs}, codes.matrix(), scale_at);
      Tensor held = unwritten(kOutputs, kInputs);
      packed.read({0, kInputs}, {0, kOutputs}, true, held.any_output());
      CHECK(same_bits(held, expected));
      const RightFactor coded(transposed(AnyMatrix(nullptr, Dtype::kF32, kOutputs, kInputs, kInputs)), packed);
      for_each_engine([&](Engine engine) {
        for (const size_t rows : {1U, 15U}) {
          const Tensor x = random_tensor(rows, kInputs, 2);
          std::array results{unwritten(rows, kOutputs), unwritten(rows, kOutputs)};
          multiply(workspace, engine, as_is(x.matrix()), coded, results[0].matrix());
          multiply(workspace, engine, as_is(x.matrix()), transposed(expected.matrix()), results[1].matrix());
          CHECK(same_bits(results[0], results[1]));
        }
      });
    }
  });
}

TEST_CASE("of equally likely experts the lower is chosen, and slots are sorted by expert and then by token") {
  std::array logits{1.0F, 2.0F, 2.0F, 2.0F, 3.0F, 0.0F, 3.0F, 0.0F};
  std::array<Token, 4> experts{};
  std::array<float, 4> weights{};
  choose_experts(Threads(), {2, true}, {logits.data(), 2, 4}, {}, experts, weights);
  CHECK(experts == std::array<Token, 4>{1, 2, 0, 2});
  CHECK(weights == std::array{0.5F, 0.5F, 0.5F, 0.5F});
  std::array<Token, 4> rows{};
  std::array<Token, 5> starts{};
  sort_slots(experts, rows, starts);
  CHECK(rows == std::array<Token, 4>{1, 2, 0, 3});
  CHECK(starts == std::array<Token, 5>{0, 1, 2, 4, 4});
}

}  // namespace
}  // namespace stagecoach::test
