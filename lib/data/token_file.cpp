#include "data/token_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "text/value.h"

namespace stagecoach {
namespace {

static_assert(std::endian::native == std::endian::little, "token files are read in place");

struct LlmcVersion {
  std::int32_t magic;
  std::int32_t version;
  size_t width;
};
constexpr std::array<LlmcVersion, 2> kLlmcVersions{{{20240520, 1, 2}, {20240801, 7, 4}}};
constexpr size_t kLlmcHeaderNumbers = 256;

constexpr size_t kPiece = 64 * kKiB;  // ids, or index entries, read at a time

template <typename T>
T read_value(const File& file, size_t offset) {
  T value{};
  file.read(offset, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

std::optional<TokenLayout> llmc_layout(const File& file) {
  if (file.size() < sizeof(std::int32_t)) return std::nullopt;
  for (const LlmcVersion& known : kLlmcVersions) {
    if (read_value<std::int32_t>(file, 0) != known.magic) continue;
    const auto header = read_value<std::array<std::int32_t, kLlmcHeaderNumbers>>(file, 0);
    if (header[1] != known.version) {
      throw InputError("{} is an llm.c file of version {}. With its magic number {}, only version {} is known.",
                       file.path().string(), header[1], known.magic, known.version);
    }
    const TokenLayout layout{sizeof(header), static_cast<size_t>(header[2]), known.width};
    if (header[2] < 0 || file.size() != layout.offset + layout.count * layout.width) {
      throw InputError("{} is cut or damaged: its llm.c header says {} tokens of {} bytes, but {} bytes follow it.",
                       file.path().string(), header[2], layout.width, file.size() - layout.offset);
    }
    return layout;
  }
  return std::nullopt;
}

/// Megatron writes its sequences end to end. The index is read only to check that, and for the width.
TokenLayout megatron_layout(const File& file, const File& index) {
  constexpr std::array<char, 9> kMagic{"MMIDIDX\0"};
  constexpr size_t kVersionAt = 9, kTypeAt = 17, kSequencesAt = 18, kDocumentsAt = 26, kLengthsAt = 34;
  const std::string name = index.path().string();
  if (index.size() < kLengthsAt || read_value<std::array<char, 9>>(index, 0) != kMagic) {
    throw InputError("{} is not a Megatron index. Replace it, or move it away if {} holds bare ids.", name,
                     file.path().string());
  }
  if (const auto version = read_value<std::uint64_t>(index, kVersionAt); version != 1) {
    throw InputError("{} is a Megatron index of version {}. Only version 1 is known.", name, version);
  }
  const int type = read_value<std::uint8_t>(index, kTypeAt);
  if (type != 4 && type != 8) throw InputError("{} has ids of type {}. Use 4 (int32) or 8 (uint16).", name, type);
  const auto sequences = read_value<std::uint64_t>(index, kSequencesAt);
  const auto documents = read_value<std::uint64_t>(index, kDocumentsAt);
  if (std::max(sequences, documents) > index.size() || kLengthsAt + 12 * sequences + 8 * documents > index.size()) {
    throw InputError("{} is cut or damaged: {} bytes cannot list {} sequences and {} documents.", name, index.size(),
                     sequences, documents);
  }

  TokenLayout layout{0, 0, type == 8 ? 2U : 4U};
  std::vector<std::int32_t> lengths;
  std::vector<std::uint64_t> offsets;
  for (size_t first = 0; first < sequences; first += kPiece) {
    lengths.resize(std::min(kPiece, sequences - first));
    offsets.resize(lengths.size());
    index.read(kLengthsAt + 4 * first, std::as_writable_bytes(std::span(lengths)));
    index.read(kLengthsAt + 4 * sequences + 8 * first, std::as_writable_bytes(std::span(offsets)));
    for (size_t i = 0; i < lengths.size(); ++i) {
      if (lengths[i] < 0 || offsets[i] != layout.count * layout.width) {
        throw InputError("{} is damaged: sequence {} has length {} at byte {}, but the one before ends at byte {}.",
                         name, first + i, lengths[i], offsets[i], layout.count * layout.width);
      }
      layout.count += static_cast<size_t>(lengths[i]);
    }
  }
  if (layout.count * layout.width != file.size()) {
    throw InputError("{} has {} bytes, but its index {} lists {}. One is cut, or they do not belong together.",
                     file.path().string(), file.size(), name, layout.count * layout.width);
  }
  return layout;
}

/// The header is a Python dict, such as {'descr': '<u2', 'fortran_order': False, 'shape': (8, 3), }.
std::optional<TokenLayout> numpy_layout(const File& file) {
  constexpr std::array<char, 6> kMagic{'\x93', 'N', 'U', 'M', 'P', 'Y'};
  const std::string name = file.path().string();
  if (file.size() < 12 || read_value<std::array<char, 6>>(file, 0) != kMagic) {
    if (extension_of(file.path()) == ".npy") throw InputError("{} is not a NumPy file. Save it with numpy.save.", name);
    return std::nullopt;
  }
  const bool first_version = read_value<std::uint8_t>(file, 6) == 1;
  const size_t start = first_version ? 10 : 12;
  const size_t length = first_version ? read_value<std::uint16_t>(file, 8) : read_value<std::uint32_t>(file, 8);
  if (length > std::min(kPiece, file.size() - start)) throw InputError("{} is cut or damaged in its header.", name);
  std::string header(length, ' ');
  file.read(start, std::as_writable_bytes(std::span(header)));
  std::erase(header, ' ');
  const auto field = [&](std::string_view before, char after) {
    const std::string_view rest = std::string_view(header).substr(std::min(header.find(before), header.size()));
    return rest.empty() ? rest : rest.substr(before.size(), rest.find(after, before.size()) - before.size());
  };
  const std::string_view type = field("'descr':'", '\'');
  if (std::ranges::count(std::array{"<u2", "<i2", "<u4", "<i4", "<u8", "<i8"}, type) == 0) {
    throw InputError("{} holds numbers of the type {:.20}. Save little-endian integers of 16, 32 or 64 bits.", name,
                     to_repr(type));
  }
  TokenLayout layout{start + length, 1, static_cast<size_t>(type[2] - '0'), type[1] == 'i'};
  size_t long_axes = 0;
  for (const std::string_view axis : split(field("'shape':(", ')'), ',')) {
    const size_t size = axis.empty() ? 1 : parse_count(axis).value_or(SIZE_MAX);
    if (__builtin_mul_overflow(layout.count, size, &layout.count)) layout.count = SIZE_MAX;
    long_axes += size > 1 ? 1 : 0;
  }
  if (long_axes > 1 && field("'fortran_order':", ',') != "False") {
    throw InputError("{} is stored by columns. Save numpy.ascontiguousarray of it.", name);
  }
  if (layout.count > file.size() || layout.offset + layout.count * layout.width != file.size()) {
    throw InputError("{} is cut or damaged: its header's shape does not fit the {} bytes that follow.", name,
                     file.size() - layout.offset);
  }
  return layout;
}

template <typename Id>
void read_converted(const File& file, size_t offset, std::span<Token> into) {
  std::array<Id, 4 * kKiB> stored;
  for (size_t done = 0; done < into.size(); done += stored.size()) {
    const auto piece = std::span(stored).first(std::min(stored.size(), into.size() - done));
    file.read(offset + done * sizeof(Id), std::as_writable_bytes(piece));
    // One that is too large must not wrap round into the vocabulary.
    std::ranges::transform(piece, into.subspan(done).begin(),
                           [](Id id) { return std::in_range<Token>(id) ? static_cast<Token>(id) : -1; });
  }
}

TokenLayout bare_layout(const File& file, size_t vocab_size, TokenDtype dtype) {
  const std::string name = file.path().string();
  if (dtype == TokenDtype::kAuto && id_width(vocab_size) == 4) {
    throw InputError(
        "{} has no header, and the model's vocabulary of {} is over 65,536. Say how wide its ids are with "
        "--token-dtype uint16 or --token-dtype uint32.",
        name, vocab_size);
  }
  const size_t width = dtype == TokenDtype::kUint64 ? 8 : dtype == TokenDtype::kUint32 ? 4 : 2;
  if (file.size() % width != 0) {
    throw InputError("{} has {} bytes, which is not a whole number of uint{} ids. It is cut, or not a token file.",
                     name, file.size(), 8 * width);
  }
  return {0, file.size() / width, width, false, true};
}

}  // namespace

TokenLayout read_token_layout(const File& file, size_t vocab_size, TokenDtype dtype) {
  if (const std::optional<TokenLayout> layout = llmc_layout(file)) return *layout;
  if (const std::optional<TokenLayout> layout = numpy_layout(file)) return *layout;
  if (const std::string last = extension_of(file.path()); last == ".gz" || last == ".zst" || last == ".zstd") {
    throw InputError("{} is compressed, but token files are read in place. Unpack it.", file.path().string());
  }
  for (const char* extension : {".idx", ".IDX"}) {
    const fs::path index = fs::path(file.path()).replace_extension(extension);
    if (fs::exists(index)) return megatron_layout(file, File::open(index));
  }
  return bare_layout(file, vocab_size, dtype);
}

void read_tokens(const File& file, const TokenLayout& layout, size_t first, std::span<Token> into) {
  if (layout.width == sizeof(Token)) {
    return file.read(layout.offset + first * layout.width, std::as_writable_bytes(into));
  }
  const size_t offset = layout.offset + first * layout.width;
  if (layout.width == 8) return read_converted<std::int64_t>(file, offset, into);
  layout.is_signed ? read_converted<std::int16_t>(file, offset, into)
                   : read_converted<std::uint16_t>(file, offset, into);
}

/// Wider ids, read in halves, are all valid, so nothing else would notice. But every second half is tiny.
std::optional<std::string> doubt_of_width(const File& file, const TokenLayout& layout) {
  if (!layout.bare || layout.width == 8 || layout.count % 2 != 0) return std::nullopt;
  // The upper half of a 32-bit id is at most this, in the largest vocabularies.
  const Token most_upper = layout.width == 2 ? 4 : 0;
  bool any_lower = false;
  std::vector<Token> ids;
  for (size_t first = 0; first < layout.count; first += kPiece) {
    ids.resize(std::min(kPiece, layout.count - first));
    read_tokens(file, layout, first, ids);
    for (size_t at = 0; at < ids.size(); at += 2) {
      if (ids[at + 1] < 0 || ids[at + 1] > most_upper) return std::nullopt;
      any_lower = any_lower || ids[at] > most_upper || (ids[at] > 0 && ids[at + 1] == 0);
    }
  }
  if (!any_lower) return std::nullopt;
  return fmt::format(
      "every second id in {} is 0, or nearly, when it is read as uint{}. Its ids seem wider: say how "
      "wide, as with --token-dtype uint32 or uint64.",
      file.path().string(), 8 * layout.width);
}

void scan_tokens(const File& file, const TokenLayout& layout, size_t vocab_size,
                 FunctionRef<void(std::span<const Token>)> visit) {
  std::vector<Token> ids;
  for (size_t first = 0; first < layout.count; first += kPiece) {
    ids.resize(std::min(kPiece, layout.count - first));
    read_tokens(file, layout, first, ids);
    const auto bad = std::ranges::find_if(ids, [&](Token id) { return static_cast<size_t>(id) >= vocab_size; });
    if (bad != ids.end()) {
      const size_t position = first + static_cast<size_t>(bad - ids.begin());
      throw InputError(
          "{}, token {} (byte offset {}): the id {} is outside the model's vocabulary of {}. Make the file with this "
          "model's tokenizer; if it has no header, check --token-dtype.",
          file.path().string(), position, layout.offset + position * layout.width, static_cast<std::uint32_t>(*bad),
          vocab_size);
    }
    visit(ids);
  }
}

void append_tokens(File& file, std::span<const Token> ids, size_t width) {
  if (width == sizeof(Token)) return file.append(std::as_bytes(ids));
  const std::vector<std::uint16_t> narrow(ids.begin(), ids.end());
  file.append(std::as_bytes(std::span(narrow)));
}

std::vector<std::int32_t> llmc_header(std::int32_t count, size_t width) {
  const LlmcVersion& version = kLlmcVersions[width == kLlmcVersions[0].width ? 0 : 1];
  std::vector<std::int32_t> header{version.magic, version.version, count};
  header.resize(kLlmcHeaderNumbers);
  return header;
}

}  // namespace stagecoach
