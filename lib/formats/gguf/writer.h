#pragma once

#include <vector>

#include "base/file.h"

// The GGUF container, version 3: keys and values, a heading for each tensor, and then the tensors' bytes.

namespace stagecoach {

/// With the format's own numbers.
enum class GgufType : std::uint32_t { kF32 = 0, kF16 = 1, kQ8 = 8, kBf16 = 30 };

/// So many weights of a `kQ8` row share a scale.
inline constexpr size_t kGgufBlock = 32;

/// As --save-dtype spells it.
std::string_view to_string(GgufType type);

/// Keys and their values, as the file holds them.
class GgufKeys {
 public:
  void add_text(std::string_view key, std::string_view text);
  void add_count(std::string_view key, size_t count);
  void add_number(std::string_view key, float number);
  void add_flag(std::string_view key, bool flag);
  void add_texts(std::string_view key, std::span<const std::string> texts);
  void add_numbers(std::string_view key, std::span<const float> numbers);
  void add_integers(std::string_view key, std::span<const std::int32_t> integers);

  void add_bytes(std::string_view key, std::string_view bytes);

  size_t size() const { return size_; }
  const std::string& bytes() const { return bytes_; }

 private:
  enum class Kind : std::uint32_t { kByte = 0, kCount = 4, kInteger = 5, kNumber = 6, kFlag = 7, kText = 8, kList = 9 };

  void start(std::string_view key, Kind kind);
  void start_list(std::string_view key, Kind kind, size_t length);

  size_t size_ = 0;
  std::string bytes_;
};

struct GgufTensor {
  std::string name;
  /// The outermost first, as in safetensors.
  std::vector<size_t> shape;
  GgufType type = GgufType::kF32;
};

/// Writes a file's header at once, and then takes the tensors' numbers in any order.
class GgufWriter {
 public:
  /// `file` is empty, and both it and `tensors` outlive the writer.
  GgufWriter(File& file, const GgufKeys& keys, std::span<const GgufTensor> tensors);

  /// Stores whole rows, from the tensor's element `first` on. A number that its type cannot hold is an `InputError`.
  void write(size_t tensor, size_t first, std::span<const float> values);

 private:
  File& file_;
  std::span<const GgufTensor> tensors_;
  /// Where in the file each tensor starts.
  std::vector<size_t> starts_;
};

}  // namespace stagecoach
