#include "base/byte_reader.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <array>

#include "base/error.h"
#include "base/units.h"

namespace stagecoach {

class ByteReader::Codec {
 public:
  struct Step {
    size_t taken;
    size_t made;
    bool at_frame_end;
  };

  virtual ~Codec() = default;
  virtual Step unpack(std::string_view from, std::span<char> to) = 0;
};

namespace {

class Gzip final : public ByteReader::Codec {
 public:
  Gzip() {
    constexpr int kWithGzipHeader = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kWithGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&stream_); }

  Step unpack(std::string_view from, std::span<char> to) override {
    stream_.next_in = reinterpret_cast<const Bytef*>(from.data());
    stream_.avail_in = static_cast<uInt>(from.size());
    stream_.next_out = reinterpret_cast<Bytef*>(to.data());
    stream_.avail_out = static_cast<uInt>(to.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      throw InputError("its gzip data is damaged ({}).", stream_.msg ? stream_.msg : zError(status));
    }
    if (status == Z_STREAM_END) inflateReset(&stream_);
    return {from.size() - stream_.avail_in, to.size() - stream_.avail_out, status == Z_STREAM_END};
  }

 private:
  z_stream stream_{};
};

class Zstd final : public ByteReader::Codec {
 public:
  // `zstd --long` makes windows that a decoder takes only if it is told to.
  Zstd() {
    ZSTD_DCtx_setParameter(stream_.get(), ZSTD_d_windowLogMax, ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }

  Step unpack(std::string_view from, std::span<char> to) override {
    ZSTD_inBuffer in{from.data(), from.size(), 0};
    ZSTD_outBuffer out{to.data(), to.size(), 0};
    const size_t left = ZSTD_decompressStream(stream_.get(), &out, &in);
    if (ZSTD_isError(left) != 0) throw InputError("its zstd data cannot be read ({}).", ZSTD_getErrorName(left));
    return {in.pos, out.pos, left == 0};
  }

 private:
  std::unique_ptr<ZSTD_DStream, size_t (*)(ZSTD_DStream*)> stream_{ZSTD_createDStream(), ZSTD_freeDStream};
};

}  // namespace

void require_modest_swelling(const fs::path& path, size_t packed, size_t unpacked) {
  if (unpacked <= kFreeUnpackedBytes + kMostSwelling * packed) return;
  throw InputError("{} swells past the limit of {} times its size and {}. If that is as meant, store it uncompressed.",
                   path.string(), kMostSwelling, format_bytes(kFreeUnpackedBytes));
}

ByteReader::ByteReader(const fs::path& path) : file_(File::open(path)) {
  std::array<char, 4> bytes{};
  const std::string_view start(bytes.data(), file_.read_some(0, std::as_writable_bytes(std::span(bytes))));
  if (start.starts_with("\x1f\x8b")) codec_ = std::make_unique<Gzip>();
  // Parallel compressors start with a frame that is skipped.
  if (start == "\x28\xb5\x2f\xfd" || start == "\x50\x2a\x4d\x18") codec_ = std::make_unique<Zstd>();
}

ByteReader::ByteReader(ByteReader&&) noexcept = default;
ByteReader::~ByteReader() = default;

std::string ByteReader::read_raw() {
  std::string raw(std::min(kMiB, file_.size() - std::min(offset_, file_.size())), '\0');
  raw.resize(file_.read_some(offset_, std::as_writable_bytes(std::span(raw))));
  offset_ += raw.size();
  return raw;
}

bool ByteReader::read(std::string& bytes) {
  const size_t start = bytes.size();
  if (!codec_) return (bytes += read_raw()).size() > start;
  bytes.resize(start + kMiB);
  size_t end = start;
  while (end < bytes.size()) {
    if (used_ == packed_.size()) packed_ = read_raw(), used_ = 0;
    if (packed_.empty() && at_frame_end_) break;
    // Tapes and some stores fill a file's last block with zeros. No frame starts with one.
    if (at_frame_end_ && packed_[used_] == '\0') {
      used_ = std::min(packed_.find_first_not_of('\0', used_), packed_.size());
      continue;
    }
    const Codec::Step step = at_place(file_.path().string(), [&] {
      return codec_->unpack(std::string_view(packed_).substr(used_), std::span(bytes).subspan(end));
    });
    if (step.taken + step.made == 0 && !step.at_frame_end) {
      throw InputError("{} is cut short. Copy or download it again.", file_.path().string());
    }
    used_ += step.taken;
    end += step.made;
    at_frame_end_ = step.at_frame_end;
  }
  bytes.resize(end);
  require_modest_swelling(file_.path(), offset_ - packed_.size() + used_, unpacked_ += end - start);
  return end > start;
}

File open_unpacked(const fs::path& path) {
  ByteReader bytes(path);
  if (!bytes.compressed()) return File::open(path);
  File unpacked = File::temporary();
  for (std::string piece; bytes.read(piece); piece.clear()) unpacked.append(piece);
  return unpacked;
}

}  // namespace stagecoach
