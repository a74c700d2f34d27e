#include "hub/digest.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <memory>

#include "base/error.h"

namespace stagecoach::hub {
namespace {

/// In hexadecimal digits, of `prefix` and then the file.
std::string digest_of(const EVP_MD* kind, std::string_view prefix, const fs::path& path) {
  const auto check = [&](int status) {
    if (status != 1) throw Error("OpenSSL cannot compute the hash of {}.", path.string());
  };
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  check(context ? EVP_DigestInit_ex(context.get(), kind, nullptr) : 0);
  check(EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()));
  for_each_piece_of(path, [&](std::span<const std::byte> piece) {
    check(EVP_DigestUpdate(context.get(), piece.data(), piece.size()));
  });
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  check(EVP_DigestFinal_ex(context.get(), bytes.data(), &size));
  return fmt::format("{:02x}", fmt::join(std::span(bytes).first(size), ""));
}

}  // namespace

bool matches_etag(const fs::path& path, std::string_view etag) {
  constexpr size_t kSha1Digits = 40;
  constexpr size_t kSha256Digits = 64;
  if (etag.find_first_not_of("0123456789abcdef") != std::string_view::npos) return true;
  if (etag.size() == kSha256Digits) return digest_of(EVP_sha256(), "", path) == etag;
  if (etag.size() != kSha1Digits) return true;
  const std::string git_header = fmt::format("blob {}{}", fs::file_size(path), '\0');
  return digest_of(EVP_sha1(), git_header, path) == etag || digest_of(EVP_sha1(), "", path) == etag;
}

}  // namespace stagecoach::hub
