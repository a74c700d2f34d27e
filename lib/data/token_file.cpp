#include "data/token_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/units.h"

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

/// Small uint32 ids read as uint16 are all valid, with a zero after each, so nothing else would notice.
bool looks_like_uint32(const File& file) {
  constexpr size_t kEnoughToTell = 32;
  if (file.size() % 4 != 0 || file.size() < 4 * kEnoughToTell) return false;
  std::vector<std::uint32_t> start(std::min(kPiece, file.size() / 4));
  file.read(0, std::as_writable_bytes(std::span(start)));
  const std::uint32_t highest = *std::ranges::max_element(start);
  return highest > 0 && id_width(size_t{highest} + 1) == 2;
}

TokenLayout bare_layout(const File& file, size_t vocab_size, TokenDtype dtype) {
  const std::string name = file.path().string();
  if (dtype == TokenDtype::kAuto && id_width(vocab_size) == 4) {
    throw InputError(
        "{} has no header, and the model's vocabulary of {} is over 65,536. Say how wide its ids are with "
        "--token-dtype uint16 or --token-dtype uint32.",
        name, vocab_size);
  }
  if (dtype == TokenDtype::kAuto && looks_like_uint32(file)) {
    throw InputError("every second id in {} is 0 when it is read as uint16. Pass --token-dtype uint32 or uint16.",
                     name);
  }
  const size_t width = dtype == TokenDtype::kUint32 ? 4 : 2;
  if (file.size() % width != 0) {
    throw InputError("{} has {} bytes, which is not a whole number of uint{} ids. It is cut, or not a token file.",
                     name, file.size(), 8 * width);
  }
  return {0, file.size() / width, width};
}

}  // namespace

TokenLayout read_token_layout(const File& file, size_t vocab_size, TokenDtype dtype) {
  if (const std::optional<TokenLayout> layout = llmc_layout(file)) return *layout;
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
  std::array<std::uint16_t, 16 * kKiB> narrow;
  for (size_t done = 0; done < into.size(); done += narrow.size()) {
    const auto piece = std::span(narrow).first(std::min(narrow.size(), into.size() - done));
    file.read(layout.offset + (first + done) * layout.width, std::as_writable_bytes(piece));
    std::ranges::copy(piece, into.subspan(done).begin());
  }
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
