#include "kernels/x86/onednn.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "base/error.h"

namespace stagecoach {
namespace {

/// One shape of product, for one thread. A panel is what oneDNN calls the format BA16a64b2a, and a band's words
/// are BA16a64b4a.
class Kernel {
 public:
  Kernel(Precision precision, size_t rows, size_t words) {
    using Type = dnnl::memory::data_type;
    using Format = dnnl::memory::format_tag;
    // oneDNN cuts a product for as many threads as it is offered here.
    omp_set_num_threads(1);
    const auto m = static_cast<dnnl::memory::dim>(rows);
    const bool codes = precision == Precision::kInt8;
    const auto k = static_cast<dnnl::memory::dim>((codes ? 4 : 2) * words);
    constexpr auto kCols = static_cast<dnnl::memory::dim>(kPanelCols);
    const dnnl::memory::desc a({m, k}, codes ? Type::u8 : Type::bf16, Format::ab);
    const dnnl::memory::desc b({k, kCols}, codes ? Type::s8 : Type::bf16,
                               codes ? Format::BA16a64b4a : Format::BA16a64b2a);
    const dnnl::memory::desc c({m, kCols}, codes ? Type::s32 : Type::f32, Format::ab);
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

/// Each thread has its own, since a kernel's scratch belongs to the thread that made it.
Kernel& kernel_for(Precision precision, size_t rows, size_t words) {
  thread_local std::map<std::tuple<Precision, size_t, size_t>, Kernel> kernels;
  const size_t padded = round_up(rows, kOneDnnRowGrain);
  return kernels.try_emplace({precision, padded, words}, precision, padded, words).first->second;
}

bool has_isa(dnnl::cpu_isa isa) {
  const auto bits = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

}  // namespace

bool onednn_has_amx() { return has_isa(dnnl::cpu_isa::avx512_core_amx); }

bool onednn_has_vnni() { return has_isa(dnnl::cpu_isa::avx512_core_vnni); }

void onednn_multiply_panel(const PanelProduct& product) try {
  const size_t words = product.left.row_step;
  const Range cols{0, product.c.cols};
  alignas(64) std::array<float, kOneDnnRows * kPanelCols> sums;
  for (size_t row = 0; row < product.c.rows; row += kOneDnnRows) {
    const Range rows = run_from(row, kOneDnnRows, product.c.rows);
    kernel_for(Precision::kBf16, rows.size(), words)
        .run(product.left.data + row * words, product.panel.data, sums.data());
    finish_panel({sums.data(), rows.size(), kPanelCols}, product.epilogue.slice(rows, cols),
                 product.c.slice_rows(rows));
  }
} catch (const dnnl::error& error) {
  throw Error("oneDNN failed: {}. Set STAGECOACH_BF16_ENGINE={} to do without it.", error.what(),
              to_string(Engine::kRounded));
}

void onednn_multiply_band(const BandProduct& product) try {
  const size_t words = product.band.rows - kBandHeadRows;
  alignas(64) std::array<float, kOneDnnRows * kBandWords> without_gaps;
  alignas(64) std::array<float, kOneDnnRows * kPanelCols> integers;
  for (size_t row = 0; row < product.sums.rows; row += kOneDnnRows) {
    const Range rows = run_from(row, kOneDnnRows, product.sums.rows);
    const BandProduct part = product.slice_rows(rows);
    for (size_t at = 0; at < rows.size() && words < kBandWords; ++at) {
      std::copy_n(part.left.from_row(at).words, words, &without_gaps[at * words]);
    }
    kernel_for(Precision::kInt8, rows.size(), words)
        .run(words < kBandWords ? without_gaps.data() : part.left.words, product.band.row(kBandHeadRows),
             integers.data());
    scale_band({integers.data(), rows.size(), kPanelCols}, part);
  }
} catch (const dnnl::error& error) {
  throw Error("oneDNN failed: {}. Set STAGECOACH_INT8_ENGINE={} to do without it.", error.what(),
              to_string(Engine::kVnni));
}

}  // namespace stagecoach
