#include "kernels/packed_weight.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "kernels/convert.h"

namespace stagecoach {

PackedWeight::PackedWeight(size_t inputs, size_t outputs, Precision holding, BufferPool* pool)
    : inputs_(inputs),
      outputs_(outputs),
      holding_(holding),
      words_({ceil_div(outputs, kPanelCols) * panel_words(), kPanelCols}, pool) {}

size_t PackedWeight::bytes_for(size_t inputs, size_t outputs, Precision holding) {
  return float_bytes(round_up(words_for(holding, inputs), kWordGrain), round_up(outputs, kPanelCols));
}

PackedWeight::PackedWeight(size_t inputs, size_t outputs, Coding coding, BufferPool* pool)
    : inputs_(inputs),
      outputs_(outputs),
      coding_(coding),
      words_({ceil_div(outputs, kPanelCols) * panel_words(), kPanelCols}, pool) {}

size_t PackedWeight::bytes_for(size_t inputs, size_t outputs, Coding coding) {
  return float_bytes(ceil_div(inputs, kGroupInputs) * group_words(coding), round_up(outputs, kPanelCols));
}

void PackedWeight::quantize(const Threads& threads, Factor weight) {
  const size_t groups = ceil_div(inputs_, kGroupInputs);
  threads.for_ranges(ceil_div(outputs_, kPanelCols) * groups, 1, [&](Range tasks) {
    std::array<float, kGroupInputs * kPanelCols> floats;
    const Matrix tile{floats.data(), kGroupInputs, kPanelCols};
    for (size_t task = tasks.begin; task < tasks.end; ++task) {
      pack_right(Precision::kF32,
                 weight.slice(run_from(task % groups * kGroupInputs, kGroupInputs, inputs_),
                              run_from(task / groups * kPanelCols, kPanelCols, outputs_)),
                 tile);
      quantize_group(
          coding_.value(), tile,
          words_.matrix().slice_rows({task * group_words(coding_.value()), (task + 1) * group_words(coding_.value())}));
    }
  });
}

void PackedWeight::fill(const Threads& threads, Factor weight) {
  if (quantized()) return quantize(threads, weight);
  // A task's words stay in the cache while they are transposed.
  constexpr size_t kTaskWords = 128;
  const size_t words = panel_words();
  const size_t panels = ceil_div(outputs_, kPanelCols);
  const size_t parts = ceil_div(words, kTaskWords);
  const size_t depth = word_depth(holding_);
  threads.for_ranges(panels * parts, 1, [&](Range tasks) {
    for (size_t task = tasks.begin; task < tasks.end; ++task) {
      // In the order in which the weight is stored.
      const size_t panel = weight.transposed ? task / parts : task % panels;
      const Range some = run_from((weight.transposed ? task % parts : task / panels) * kTaskWords, kTaskWords, words);
      const Factor part = weight.slice(run_from(some.begin * depth, kTaskWords * depth, inputs_),
                                       run_from(panel * kPanelCols, kPanelCols, outputs_));
      pack_right(holding_, part, words_.matrix().slice_rows({panel * words + some.begin, panel * words + some.end}));
    }
  });
}

void PackedWeight::set_codes(Range outputs, ConstMatrix codes, FunctionRef<float(size_t, size_t)> scale_at) {
  constexpr size_t kBlockInputs = kGroupInputs / 2;
  const size_t words = group_words(coding_.value());
  const size_t first_col = outputs.begin % kPanelCols;
  for (size_t index = 0; index * kGroupInputs < inputs_; ++index) {
    const size_t first_row = outputs.begin / kPanelCols * panel_words() + index * words;
    const Matrix group =
        words_.matrix().slice_rows({first_row, first_row + words}).slice_cols({first_col, first_col + outputs.size()});
    transpose_words(codes.slice_cols({index * (words - 1), (index + 1) * (words - 1)}),
                    group.slice_rows({0, words - 1}));
    for (size_t row = 0; row < outputs.size(); ++row) {
      const auto bits_at = [&](size_t input) {
        return input < inputs_ ? std::bit_cast<std::uint32_t>(scale_at(row, input)) : 0;
      };
      // A power of two is exact in a float's upper half.
      const std::uint32_t first = bits_at(index * kGroupInputs);
      const std::uint32_t scales =
          coding_ == Coding::kFp8 ? first : first >> 16 | bits_at(index * kGroupInputs + kBlockInputs);
      std::memcpy(group.row(words - 1) + row, &scales, sizeof(scales));
    }
  }
}

ConstMatrix PackedWeight::panel(size_t output, Range inputs) const {
  const size_t first = output / kPanelCols * panel_words();
  if (quantized()) {
    return words_.matrix().slice_rows({first + inputs.begin / kGroupInputs * group_words(coding_.value()),
                                       first + ceil_div(inputs.end, kGroupInputs) * group_words(coding_.value())});
  }
  return words_.matrix().slice_rows(
      {first + inputs.begin / word_depth(holding_), first + words_for(holding_, inputs.end)});
}

Codes PackedWeight::codes(size_t output, Range inputs) const {
  const size_t first = inputs.begin % kGroupInputs;
  return {panel(output, inputs), coding_.value(), {first, first + inputs.size()}};
}

Factor PackedWeight::unpack(Range inputs, Range outputs, float* scratch) const {
  const size_t first = outputs.begin % kPanelCols;
  const Range cols{first, first + outputs.size()};
  if (quantized()) {
    widen_codes(codes(outputs.begin, inputs), Precision::kF32, {scratch, kGroupInputs, kPanelCols});
    return transposed(ConstMatrix{scratch, inputs.size(), kPanelCols}.slice_cols(cols));
  }
  const ConstMatrix words = panel(outputs.begin, inputs).slice_cols(cols);
  transpose_words(words, {scratch, words.cols, words.rows});
  return as_is({reinterpret_cast<const std::byte*>(scratch), dtype_of(holding_), outputs.size(), inputs.size(),
                words.rows * word_depth(holding_)});
}

void PackedWeight::pack_transpose(Precision precision, Range inputs, Range outputs, float* scratch,
                                  Matrix words) const {
  const bool whole = inputs.size() == kPanelCols && outputs.size() == kPanelCols && 2 * words.rows == kPanelCols;
  if (whole && precision == Precision::kBf16 && holding_ == precision) {
    return transpose_pairs(panel(outputs.begin, inputs), words);
  }
  pack_right(precision, unpack(inputs, outputs, scratch), words);
}

Factor PackedWeight::numbers(Range depth, Range cols, bool backwards, float* scratch) const {
  const auto widen_panel_of = [&](size_t output, Range inputs, float* to) {
    // The codes and the pairs are widened whole.
    const Matrix floats{to, round_up(inputs.size(), kGroupInputs), kPanelCols};
    if (quantized()) return widen_codes(codes(output, inputs), Precision::kF32, floats);
    const ConstMatrix words = panel(output, inputs);
    if (holding_ == Precision::kBf16) return widen_panel(words, floats);
    std::copy_n(words.data, words.rows * kPanelCols, to);
  };
  if (!backwards) {
    widen_panel_of(cols.begin, depth, scratch);
    return as_is(ConstMatrix{scratch, depth.size(), cols.size(), kPanelCols});
  }
  const Matrix numbers{scratch + kPanelCols * kPanelCols, depth.size(), cols.size(), kPanelCols};
  for (size_t at = 0; at < depth.size(); at += kPanelCols) {
    const Range rows = run_from(at, kPanelCols, depth.size());
    widen_panel_of(depth.begin + at, cols, scratch);
    transpose_words({scratch, cols.size(), rows.size(), kPanelCols}, numbers.slice_rows(rows));
  }
  return as_is(numbers);
}

void PackedWeight::decode(Range inputs, Range outputs, bool transposed, Matrix to) const {
  std::array<float, kGroupInputs * kPanelCols> floats;
  const Matrix tile{floats.data(), kGroupInputs, kPanelCols};
  const auto from = [](Range range, size_t start) { return Range{range.begin - start, range.end - start}; };
  for (size_t output = outputs.begin - outputs.begin % kPanelCols; output < outputs.end; output += kPanelCols) {
    for (size_t input = inputs.begin - inputs.begin % kGroupInputs; input < inputs.end; input += kGroupInputs) {
      widen_codes(codes(output, run_from(input, kGroupInputs, inputs_)), Precision::kF32, tile);
      const Range rows = common_part(inputs, {input, input + kGroupInputs});
      const Range cols = common_part(outputs, {output, output + kPanelCols});
      const ConstMatrix part = tile.slice_rows(from(rows, input)).slice_cols(from(cols, output));
      const std::array places{from(rows, inputs.begin), from(cols, outputs.begin)};
      const Matrix into = to.slice_rows(places[transposed ? 1 : 0]).slice_cols(places[transposed ? 0 : 1]);
      transposed ? transpose_words(part, into) : widen(part, into);
    }
  }
}

void PackedWeight::read(Range inputs, Range outputs, bool transposed, AnyOutput to) const {
  if (quantized()) return decode(inputs, outputs, transposed, to.floats());
  const auto copy = [&]<size_t kSize>() {
    constexpr size_t kDepth = sizeof(float) / kSize;
    for (size_t output = outputs.begin; output < outputs.end; ++output) {
      const float* column = panel(output, {0, inputs_}).data + output % kPanelCols;
      const size_t place = output - outputs.begin;
      std::byte* into = transposed ? to.row(place) : to.data + place * kSize;
      for (size_t input = inputs.begin; input < inputs.end; ++input, into += (transposed ? 1 : to.stride) * kSize) {
        const auto* word = reinterpret_cast<const std::byte*>(column + input / kDepth * kPanelCols);
        std::memcpy(into, word + input % kDepth * kSize, kSize);
      }
    }
  };
  holding_ == Precision::kF32 ? copy.operator()<4>() : copy.operator()<2>();
}

}  // namespace stagecoach
