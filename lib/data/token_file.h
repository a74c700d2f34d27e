#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/dataset.h"

namespace stagecoach {

/// Where a file's ids are: `count` little-endian numbers of `width` bytes, from byte `offset`.
struct TokenLayout {
  size_t offset = 0;
  size_t count = 0;
  size_t width = 2;
  bool is_signed = false;
  /// No header or index states the width.
  bool bare = false;
};

/// The bytes for one id of a vocabulary: 2 or 4.
constexpr size_t id_width(size_t vocab_size) { return vocab_size <= 65536 ? 2 : 4; }

/// Tells llm.c, Megatron, NumPy and nanoGPT files apart, and checks the header or index against the file's size.
TokenLayout read_token_layout(const File& file, size_t vocab_size, TokenDtype dtype);

/// Says so if a bare file's ids seem to be wider than they are taken for.
std::optional<std::string> doubt_of_width(const File& file, const TokenLayout& layout);

/// Ids [first, first + into.size()) of the file. Allocates nothing.
void read_tokens(const File& file, const TokenLayout& layout, size_t first, std::span<Token> into);

/// All the ids, a piece at a time. One outside the vocabulary is an `InputError` with its offset.
void scan_tokens(const File& file, const TokenLayout& layout, size_t vocab_size,
                 FunctionRef<void(std::span<const Token>)> visit);

void append_tokens(File& file, std::span<const Token> ids, size_t width);

/// The 256 numbers that start an llm.c file.
std::vector<std::int32_t> llmc_header(std::int32_t count, size_t width);

}  // namespace stagecoach
