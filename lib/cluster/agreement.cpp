#include "cluster/agreement.h"

#include <set>

#include "base/architecture.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/strings.h"
#include "base/version.h"
#include "comm/collectives.h"

namespace stagecoach {
namespace {

constexpr Purpose kAgreeing{"the job's description"};

std::string of_root(World& world, std::string text) {
  broadcast_list(world, text, kAgreeing);
  return text;
}

/// Of the size, and of all of a small file or evenly spread pieces of a large one.
std::string sample_hash(const fs::path& path) {
  constexpr size_t kPieces = 256;
  const File file = File::open(path);
  std::vector<std::byte> piece(64 * kKiB);
  const size_t stride = std::max(piece.size(), file.size() / kPieces);
  Hasher hasher;
  for (size_t at = 0; at < file.size(); at += stride) hasher.add(std::span(piece).first(file.read_some(at, piece)));
  return fmt::format("{} {}", file.size(), hasher.value());
}

}  // namespace

void require_same(World& world, std::string_view what, const std::string& mine) {
  if (of_root(world, mine) != mine) throw InputError("{} differs from rank 0's. Every rank needs the same.", what);
}

void require_same_options(World& world, const GivenOptions& given, const OptionsByName& options) {
  if (const std::string theirs = of_root(world, std::string(version())); theirs != version()) {
    throw InputError("this is version {}, but rank 0 runs {}. Install one version on every host.", version(), theirs);
  }
  // They round differently, so the weights would depend on the split.
  if (const std::string theirs = of_root(world, std::string(kArchitecture)); theirs != kArchitecture) {
    throw InputError("this rank runs on {}, but rank 0 on {}. Use hosts of one kind.", kArchitecture, theirs);
  }
  std::set<std::string> mine;
  for (const auto& [name, values] : given) {
    const AcrossRanks rule = options.at(name)->rules.across_ranks;
    if (rule == AcrossRanks::kOwnValue) continue;
    mine.insert(rule == AcrossRanks::kOwnPath ? "--" + name : shell_words({{name, values}}));
  }
  const std::string listed = of_root(world, join({mine.begin(), mine.end()}, std::string_view("\0", 1)));
  std::vector<std::string> only_theirs;
  for (const std::string_view option : split(listed, '\0')) {
    if (mine.erase(std::string(option)) == 0 && !option.empty()) only_theirs.emplace_back(option);
  }
  if (mine.empty() && only_theirs.empty()) return;
  throw InputError("its options differ from rank 0's: it has [{}] where rank 0 has [{}]. Every rank needs the same.",
                   join({mine.begin(), mine.end()}, " "), join(only_theirs, " "));
}

void require_same_data(World& world, std::span<const fs::path> files, std::string_view flag) {
  if (world.size() == 1) return;
  std::string mine;
  for (const fs::path& path : files) {
    if (std::error_code ignored; fs::is_regular_file(path, ignored)) mine += sample_hash(path) + "\n";
  }
  if (const std::string theirs = of_root(world, mine); mine.empty() || mine == theirs) return;
  throw InputError(
      "{} {}{} differs from rank 0's copy. Make the data the same, or remove it here: only rank 0 reads it.", flag,
      files.front().string(), files.size() > 1 ? ", or a file beside it," : "");
}

}  // namespace stagecoach
