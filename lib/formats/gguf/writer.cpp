#include "formats/gguf/writer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "kernels/convert.h"

namespace stagecoach {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kGgufAlignment = 32;
constexpr size_t kScaleBytes = size_of(Dtype::kF16);
constexpr float kLargestF16 = 65504;
constexpr float kLargestCode = 127;

template <typename Number>
void put_number(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put_text(std::string& bytes, std::string_view text) {
  put_number<std::uint64_t>(bytes, text.size());
  bytes += text;
}

/// Of any type but `kQ8`.
Dtype plain_dtype(GgufType type) {
  return type == GgufType::kF16 ? Dtype::kF16 : type == GgufType::kBf16 ? Dtype::kBf16 : Dtype::kF32;
}

size_t stored_bytes(GgufType type, size_t elements) {
  return type == GgufType::kQ8 ? elements / kGgufBlock * (kScaleBytes + kGgufBlock)
                               : elements * size_of(plain_dtype(type));
}

/// Each block is an F16 scale, and then a signed byte for each weight.
void quantize_blocks(std::span<const float> values, std::span<std::byte> bytes) {
  for (; !values.empty(); values = values.subspan(kGgufBlock), bytes = bytes.subspan(kScaleBytes + kGgufBlock)) {
    float largest = 0;
    for (const float value : values.first(kGgufBlock)) largest = std::max(largest, std::abs(value));
    const float scale = largest / kLargestCode;
    const float inverse = std::isnormal(scale) ? 1 / scale : 0;
    narrow({&scale, 1}, Dtype::kF16, bytes.first(kScaleBytes));
    for (size_t index = 0; index < kGgufBlock; ++index) {
      bytes[kScaleBytes + index] = static_cast<std::byte>(std::lround(values[index] * inverse));
    }
  }
}

void require_storable(const GgufTensor& tensor, std::span<const float> values) {
  const float limit = tensor.type == GgufType::kF16  ? kLargestF16
                      : tensor.type == GgufType::kQ8 ? kLargestF16 * kLargestCode
                                                     : std::numeric_limits<float>::max();
  const auto beyond = std::ranges::find_if_not(values, [&](float value) { return std::abs(value) <= limit; });
  if (beyond == values.end()) return;
  if (!std::isfinite(*beyond)) {
    throw InputError("the tensor \"{}\" holds {}, so the model is ruined. Export an earlier snapshot.", tensor.name,
                     *beyond);
  }
  throw InputError("{} cannot hold the weight {} of the tensor \"{}\". Use --save-dtype bf16 or f32.",
                   to_string(tensor.type), *beyond, tensor.name);
}

}  // namespace

std::string_view to_string(GgufType type) {
  switch (type) {
    case GgufType::kF16:
      return "f16";
    case GgufType::kQ8:
      return "q8_0";
    case GgufType::kBf16:
      return "bf16";
    default:
      return "f32";
  }
}

void GgufKeys::start(std::string_view key, Kind kind) {
  ++size_;
  put_text(bytes_, key);
  put_number(bytes_, kind);
}

void GgufKeys::start_list(std::string_view key, Kind kind, size_t length) {
  start(key, Kind::kList);
  put_number(bytes_, kind);
  put_number<std::uint64_t>(bytes_, length);
}

void GgufKeys::add_text(std::string_view key, std::string_view text) {
  start(key, Kind::kText);
  put_text(bytes_, text);
}

void GgufKeys::add_count(std::string_view key, size_t count) {
  start(key, Kind::kCount);
  put_number(bytes_, static_cast<std::uint32_t>(count));
}

void GgufKeys::add_number(std::string_view key, float number) {
  start(key, Kind::kNumber);
  put_number(bytes_, number);
}

void GgufKeys::add_flag(std::string_view key, bool flag) {
  start(key, Kind::kFlag);
  put_number<std::uint8_t>(bytes_, flag ? 1 : 0);
}

void GgufKeys::add_texts(std::string_view key, std::span<const std::string> texts) {
  start_list(key, Kind::kText, texts.size());
  for (const std::string& text : texts) put_text(bytes_, text);
}

void GgufKeys::add_numbers(std::string_view key, std::span<const float> numbers) {
  start_list(key, Kind::kNumber, numbers.size());
  for (const float number : numbers) put_number(bytes_, number);
}

void GgufKeys::add_integers(std::string_view key, std::span<const std::int32_t> integers) {
  start_list(key, Kind::kInteger, integers.size());
  for (const std::int32_t integer : integers) put_number(bytes_, integer);
}

void GgufKeys::add_bytes(std::string_view key, std::string_view bytes) {
  start_list(key, Kind::kByte, bytes.size());
  bytes_ += bytes;
}

GgufWriter::GgufWriter(File& file, const GgufKeys& keys, std::span<const GgufTensor> tensors)
    : file_(file), tensors_(tensors) {
  constexpr std::uint32_t kVersion = 3;
  std::string header = "GGUF";
  put_number(header, kVersion);
  put_number<std::uint64_t>(header, tensors.size());
  put_number<std::uint64_t>(header, keys.size());
  header += keys.bytes();
  size_t end = 0;
  for (const GgufTensor& tensor : tensors) {
    put_text(header, tensor.name);
    put_number(header, static_cast<std::uint32_t>(tensor.shape.size()));
    std::for_each(tensor.shape.rbegin(), tensor.shape.rend(),
                  [&](size_t size) { put_number<std::uint64_t>(header, size); });
    put_number(header, tensor.type);
    put_number<std::uint64_t>(header, end);
    starts_.push_back(end);
    const size_t elements = std::accumulate(tensor.shape.begin(), tensor.shape.end(), size_t{1}, std::multiplies());
    end += round_up(stored_bytes(tensor.type, elements), kGgufAlignment);
  }
  header.resize(round_up(header.size(), kGgufAlignment));
  file.append(header);
  for (size_t& start : starts_) start += header.size();
  // The last tensor is padded too.
  constexpr std::byte kZero{};
  if (end > 0) file.write(header.size() + end - 1, {&kZero, 1});
}

void GgufWriter::write(size_t tensor, size_t first, std::span<const float> values) {
  const GgufType type = tensors_[tensor].type;
  require_storable(tensors_[tensor], values);
  std::vector<std::byte> bytes(stored_bytes(type, values.size()));
  type == GgufType::kQ8 ? quantize_blocks(values, bytes) : narrow(values, plain_dtype(type), bytes);
  file_.write(starts_[tensor] + stored_bytes(type, first), bytes);
}

}  // namespace stagecoach
