#include "formats/safetensors.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/units.h"
#include "kernels/convert.h"
#include "tensor/tensor.h"

namespace stagecoach {
namespace {

[[noreturn]] void refuse(const fs::path& path, const std::string& problem) {
  throw InputError("{} is not a whole safetensors file: {}. Copy or download it again.", path.string(), problem);
}

std::string read_header(const File& file) {
  std::array<char, 8> start{};
  if (file.size() < start.size()) refuse(file.path(), fmt::format("it has only {}", plural(file.size(), "byte")));
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (std::string_view(start.data(), start.size()) == "version ") {
    throw InputError("{} is a Git LFS pointer, not the weights. Run `git lfs pull` there.", file.path().string());
  }
  const auto length = std::bit_cast<std::uint64_t>(start);
  if (length > std::min(file.size() - start.size(), kMostSafetensorsHeaderBytes)) {
    refuse(file.path(), fmt::format("its header claims {} bytes, but the file has {} and the limit is {}", length,
                                    file.size(), kMostSafetensorsHeaderBytes));
  }
  std::string header(length, '\0');
  file.read(start.size(), std::as_writable_bytes(std::span(header)));
  return header;
}

std::optional<std::vector<size_t>> counts_in(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), [](const Json& item) { return item.is_number_unsigned(); })) {
    return std::nullopt;
  }
  return list->get<std::vector<size_t>>();
}

StoredTensor parse_entry(const File& file, const std::string& name, const Json& entry, size_t data_start) {
  const auto shape = counts_in(entry, "shape");
  const auto offsets = counts_in(entry, "data_offsets");
  if (!shape || !offsets || offsets->size() != 2 || offsets->front() > offsets->back() || !entry.contains("dtype") ||
      !entry["dtype"].is_string()) {
    refuse(file.path(), fmt::format("\"{}\" lacks a valid dtype, shape or data_offsets", name));
  }
  if (offsets->back() > file.size() - data_start) {
    refuse(file.path(), fmt::format("it is cut short, with {} bytes of data where \"{}\" ends at {}",
                                    file.size() - data_start, name, offsets->back()));
  }
  StoredTensor tensor{{}, entry["dtype"], *shape, {data_start + offsets->front(), data_start + offsets->back()}};
  for (const Dtype dtype : {Dtype::kF32, Dtype::kBf16, Dtype::kF16}) {
    if (tensor.dtype_name != to_string(dtype)) continue;
    tensor.dtype = dtype;
    size_t bytes = size_of(dtype);
    bool overflow = false;
    for (const size_t extent : *shape) overflow |= __builtin_mul_overflow(bytes, extent, &bytes);
    if (overflow || bytes != tensor.bytes.size()) {
      refuse(file.path(), fmt::format("\"{}\" is {} {} but has {} bytes", name, tensor.dtype_name, format_shape(*shape),
                                      tensor.bytes.size()));
    }
  }
  return tensor;
}

void require_disjoint(const fs::path& path, const std::map<std::string, StoredTensor>& tensors) {
  std::vector<std::tuple<size_t, size_t, std::string>> places;
  places.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) places.emplace_back(tensor.bytes.begin, tensor.bytes.end, name);
  std::ranges::sort(places);
  for (size_t index = 1; index < places.size(); ++index) {
    if (get<0>(places[index]) < get<1>(places[index - 1])) {
      refuse(path, fmt::format(R"("{}" and "{}" overlap)", get<2>(places[index - 1]), get<2>(places[index])));
    }
  }
}

}  // namespace

SafetensorsFile::SafetensorsFile(const fs::path& path) : file_(File::open(path)) {
  const std::string text = read_header(file_);
  const Json header = parse_json(text, path.string() + ", in its header");
  if (!header.is_object()) refuse(path, "its header is not a JSON object");
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") tensors_[name] = parse_entry(file_, name, entry, sizeof(std::uint64_t) + text.size());
  }
  require_disjoint(path, tensors_);
}

void SafetensorsFile::read(const StoredTensor& tensor, Dtype dtype, std::span<std::byte> into) const {
  const Dtype stored = tensor.dtype.value();
  if (stored == dtype) return file_.read(tensor.bytes.begin, into);
  if (dtype != Dtype::kF32) throw Error("cannot read {} as {}", tensor.dtype_name, to_string(dtype));
  const size_t count = into.size() / sizeof(float);
  Tensor piece({1, std::min(count, 32 * kKiB), stored});
  for (size_t at = 0; at < count; at += piece.cols()) {
    const size_t some = std::min(piece.cols(), count - at);
    file_.read(tensor.bytes.begin + at * size_of(stored), piece.bytes().first(some * size_of(stored)));
    widen(piece.any_matrix().slice_cols({0, some}), {reinterpret_cast<float*>(into.data()) + at, 1, some});
  }
}

void SafetensorsFile::copy(const StoredTensor& tensor, FunctionRef<void(std::span<const std::byte>)> visit) const {
  std::vector<std::byte> piece;
  for (size_t at = tensor.bytes.begin; at < tensor.bytes.end; at += piece.size()) {
    piece.resize(std::min(256 * kKiB, tensor.bytes.end - at));
    file_.read(at, piece);
    visit(piece);
  }
}

std::string safetensors_header(const std::vector<TensorHeading>& tensors) {
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  size_t offset = 0;
  for (const TensorHeading& tensor : tensors) {
    size_t bytes = size_of(tensor.dtype);
    for (const size_t extent : tensor.shape) bytes *= extent;
    if (tensor.like) bytes = tensor.like->bytes.size();
    header[tensor.name] = {{"dtype", tensor.like ? std::string_view(tensor.like->dtype_name) : to_string(tensor.dtype)},
                           {"shape", tensor.shape},
                           {"data_offsets", {offset, offset + bytes}}};
    offset += bytes;
  }
  std::string text = dump_json(header);
  text.resize(round_up(text.size(), 8), ' ');
  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{text.size()});
  return std::string(length.begin(), length.end()) + text;
}

std::string format_shape(const std::vector<size_t>& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace stagecoach
