#include "kernels/onednn.h"

#include <omp.h>

#include <array>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "base/error.h"

namespace stagecoach {
namespace {

/// One shape of product, for one thread. A panel is what oneDNN calls the format BA16a64b2a.
class Kernel {
 public:
  Kernel(size_t rows, size_t words) {
    using Type = dnnl::memory::data_type;
    using Format = dnnl::memory::format_tag;
    // oneDNN cuts a product for as many threads as it is offered here.
    omp_set_num_threads(1);
    const auto m = static_cast<dnnl::memory::dim>(rows);
    const auto k = static_cast<dnnl::memory::dim>(2 * words);
    constexpr auto kCols = static_cast<dnnl::memory::dim>(kPanelCols);
    const dnnl::memory::desc a({m, k}, Type::bf16, Format::ab);
    const dnnl::memory::desc b({k, kCols}, Type::bf16, Format::BA16a64b2a);
    const dnnl::memory::desc c({m, kCols}, Type::f32, Format::ab);
#if DNNL_VERSION_MAJOR >= 3
    const dnnl::matmul::primitive_desc description(engine_, a, b, c);
#else
    const dnnl::matmul::primitive_desc description(dnnl::matmul::desc(a, b, c), engine_);
#endif
    matmul_ = dnnl::matmul(description);
    arguments_ = {{DNNL_ARG_SRC, {a, engine_, nullptr}},
                  {DNNL_ARG_WEIGHTS, {b, engine_, nullptr}},
                  {DNNL_ARG_DST, {c, engine_, nullptr}}};
  }

  void run(const float* left, const float* panel, float* sums) {
    arguments_[DNNL_ARG_SRC].set_data_handle(const_cast<float*>(left));
    arguments_[DNNL_ARG_WEIGHTS].set_data_handle(const_cast<float*>(panel));
    arguments_[DNNL_ARG_DST].set_data_handle(sums);
    matmul_.execute(stream_, arguments_);
    stream_.wait();
  }

 private:
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  dnnl::matmul matmul_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

}  // namespace

bool onednn_has_amx() {
  constexpr auto kAmx = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_amx);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kAmx) == kAmx;
}

void onednn_multiply_panel(const PanelProduct& product) try {
  // A kernel's scratch belongs to the thread that made it.
  thread_local std::map<std::pair<size_t, size_t>, Kernel> kernels;
  const size_t words = product.left.row_step;
  const Range cols{0, product.c.cols};
  alignas(64) std::array<float, kOneDnnRows * kPanelCols> sums;
  for (size_t row = 0; row < product.c.rows; row += kOneDnnRows) {
    const Range rows = run_from(row, kOneDnnRows, product.c.rows);
    const size_t padded = round_up(rows.size(), kOneDnnRowGrain);
    Kernel& kernel = kernels.try_emplace({padded, words}, padded, words).first->second;
    kernel.run(product.left.data + row * words, product.panel.data, sums.data());
    finish_panel({sums.data(), rows.size(), kPanelCols}, product.epilogue.slice(rows, cols),
                 product.c.slice_rows(rows));
  }
} catch (const dnnl::error& error) {
  throw Error("oneDNN failed: {}. Set STAGECOACH_BF16_ENGINE={} to do without it.", error.what(),
              to_string(Engine::kDotPairs));
}

}  // namespace stagecoach
